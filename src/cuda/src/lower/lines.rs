//! The operators that gather statistics along a run of axes.

use std::ops::Range;

use dunnock_runtime::Fault;
use dunnock_runtime::ops::{Normalize, Reduce, Softmax};

use super::{Lowered, Site};
use crate::launch::{Launch, THREADS};

/// Starts a launch over the lines that `axes` of input 0 form.
fn lines(kernel: &'static str, site: &Site, axes: Range<usize>) -> Result<Launch, Fault> {
    let [x, output] = site.ends()?;
    let [outer, length, inner] =
        [&x.shape[..axes.start], &x.shape[axes.clone()], &x.shape[axes.end..]]
            .map(|sizes| sizes.iter().product::<usize>());
    // Lines that lie side by side are read eight at a time, which is a memory sector.
    let widest = THREADS / inner.next_power_of_two().min(8);
    let team = length.div_ceil(4).next_power_of_two().min(widest);
    let count = if output.bytes == 0 { 0 } else { outer * inner };
    Ok(Launch::new(kernel, count.div_ceil(THREADS / team)).sizes([count, length, inner, team]))
}

/// The axes in a set, which must be neighbours.
fn run_of(site: &Site, set: u32) -> Result<Range<usize>, Fault> {
    let axes: Vec<usize> =
        (0..site.operands.input(0)?.rank()).filter(|axis| set >> axis & 1 == 1).collect();
    match (axes.first(), axes.last()) {
        (Some(&first), Some(&last)) if last - first < axes.len() => Ok(first..last + 1),
        _ => Err(Fault("its axes are not neighbours")),
    }
}

pub fn reduce(site: &Site, Reduce { reduction, axes }: Reduce) -> Lowered {
    let launch = lines("cuda_reduce", site, run_of(site, axes)?)?;
    Ok(vec![launch.tensors([site.input(0), site.output()]).field(reduction)])
}

pub fn softmax(site: &Site, Softmax { axis, log }: Softmax) -> Lowered {
    let launch = lines("cuda_softmax", site, axis as usize..axis as usize + 1)?;
    Ok(vec![launch.tensors([site.input(0), site.output()]).field(log)])
}

pub fn normalize(site: &Site, Normalize { axes, epsilon, rms }: Normalize) -> Lowered {
    let axes = run_of(site, axes)?;
    if axes.end != site.operands.input(0)?.rank() {
        return Err(Fault("only normalising the last axes has a CUDA kernel"));
    }
    let launch = lines("cuda_normalize", site, axes)?;
    let launch = launch.tensors([site.input(0), site.input(1), site.input(2), site.output()]);
    Ok(vec![launch.field(epsilon).field(rms)])
}
