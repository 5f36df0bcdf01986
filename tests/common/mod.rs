//! What the Rust integration tests share.

use std::path::{Path, PathBuf};

use dunnock::{DataType, Session};

/// The files of format 1.
pub const GOLDEN: [&str; 6] = ["f32", "f16", "int8", "ranged", "stateful", "operators"];

pub fn golden(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(file)
}

/// Fills each input with the pattern that `tests/golden/make.py` uses.
pub fn fill_inputs(session: &mut Session) {
    for (index, port) in session.model().clone().inputs().enumerate() {
        let levels = (0..).map(|at: i32| (at * 37 % 255 - 127) as i8);
        match port.data_type() {
            DataType::I8 => session
                .input_mut::<i8>(index)
                .unwrap()
                .iter_mut()
                .zip(levels)
                .for_each(|(value, level)| *value = level),
            _ => session
                .input_mut::<f32>(index)
                .unwrap()
                .iter_mut()
                .zip(levels)
                .for_each(|(value, level)| *value = f32::from(level) / 128.0),
        }
    }
}
