//! The checks that several operators make of their operands.

use dunnock_kernels::Window;

use crate::operator::table;
use crate::tensor::TensorInfo;
use crate::{DataType, Fault};

/// The reason given when a layer's tensors do not fit each other.
pub const SHAPES: &str = "the shapes of its tensors do not agree";
/// The reason given for a type that a layer has no kernel for.
pub const TYPES: &str = "a tensor has a type that the operator does not take";

/// Whether this build has the kernels that compute in `F16`. Calls to them stand behind it.
pub const HAS_HALF: bool = table::is_linked("float16");

/// Checks that this build has the kernels for a type.
pub fn check_linked(data_type: DataType) -> Result<(), Fault> {
    if HAS_HALF || data_type != DataType::F16 { Ok(()) } else { Err(Fault::HALF_NOT_LINKED) }
}

/// Checks that two tensors have one type and one shape.
pub fn check_alike(a: &TensorInfo, b: &TensorInfo) -> Result<(), Fault> {
    ensure!(a.data_type == b.data_type, TYPES);
    ensure!(a.shape == b.shape, SHAPES);
    Ok(())
}

/// Checks that `operand` broadcasts to `output`.
pub fn check_broadcast(operand: &TensorInfo, output: &TensorInfo) -> Result<(), Fault> {
    let mut pairs = operand.shape.iter().rev().zip(output.shape.iter().rev());
    ensure!(
        operand.rank() <= output.rank() && pairs.all(|(from, to)| from == to || *from == 1),
        SHAPES
    );
    Ok(())
}

/// Checks that `a` and `b` have the same sizes on every axis but one, which they have.
pub fn check_other_axes(a: &TensorInfo, b: &TensorInfo, axis: u32) -> Result<(), Fault> {
    let agrees = |other: usize| other == axis as usize || a.shape[other] == b.shape[other];
    ensure!(
        a.rank() == b.rank() && (axis as usize) < a.rank() && (0..a.rank()).all(agrees),
        SHAPES
    );
    Ok(())
}

/// Checks that a tensor holds `I32` or `I64`.
pub fn check_indices(tensor: TensorInfo) -> Result<TensorInfo, Fault> {
    ensure!(
        matches!(tensor.data_type, DataType::I32 | DataType::I64),
        "its indices are not int32 or int64"
    );
    Ok(tensor)
}

/// Checks a window that slides over the images `input` to give `output`.
pub fn check_window(window: &Window, input: &TensorInfo, output: &TensorInfo) -> Result<(), Fault> {
    const LIMIT: u32 = 1 << 24;
    let steps = [window.kernel, window.stride, window.dilation];
    let in_range = steps.as_flattened().iter().all(|size| (1..=LIMIT).contains(size));
    ensure!(in_range && window.pad.iter().all(|&pad| pad <= LIMIT), "its window is out of range");
    let outer = input
        .rank()
        .checked_sub(1)
        .filter(|_| input.rank() == output.rank())
        .ok_or(Fault(SHAPES))?;
    if *window == Window::POINT && input.shape[..outer] == output.shape[..outer] {
        return Ok(());
    }
    ensure!(outer == 3 && input.shape[0] == output.shape[0], SHAPES);
    ensure!(
        input.shape[0] == 0 || input.bytes > 0 && output.bytes > 0,
        "the image is too small for it"
    );
    Ok(())
}
