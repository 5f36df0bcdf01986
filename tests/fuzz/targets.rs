//! libFuzzer targets: the verifier followed by a run, each importer followed by the same, and the
//! readers of inputs.
//!
//! `DUNNOCK_FUZZ` names the target. Each case of an importer is written to `DUNNOCK_FUZZ_FOLDER`.
#![no_main]

#[path = "../damaged/exercise.rs"]
mod exercise;
#[path = "../damaged/mutate.rs"]
mod mutate;

/// The program's readers, and what they need of it.
#[macro_use]
#[path = "../../src/cli"]
#[allow(dead_code, reason = "the program uses the rest")]
mod cli {
    #[macro_use]
    pub mod failure;
    pub mod array;
    pub mod memory;
    pub mod npy;
    pub mod picture;
    pub mod terminal;
}

mod inputs;

use std::env;

use cli::{array, failure, memory, npy, picture, terminal};
use dunnock::convert::Precision;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|case: &[u8]| {
    let target = env::var("DUNNOCK_FUZZ").expect("run.sh sets it");
    match &*target {
        "dnk" => return drop(exercise::dnk(case)),
        "inputs" => return inputs::exercise(case),
        _ => {}
    }
    let folder = env::var("DUNNOCK_FUZZ_FOLDER").expect("run.sh sets it");
    let path = exercise::write(folder.as_ref(), &target, case);
    let precisions = [Precision::F16, Precision::Int4Weights, Precision::Int8Weights];
    exercise::source(&path, precisions.get(case.len() % 8).copied().unwrap_or(Precision::F32));
});

fuzz_mutator!(|case: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let (mut random, mut file) = (fastrand::Rng::with_seed(seed.into()), case[..size].to_vec());
    (0..random.u8(1..=2)).for_each(|_| mutate::damage(&mut random, &mut file));
    // That damage is made for models. Inputs are text and streams, which libFuzzer's own suits.
    let is_input = env::var("DUNNOCK_FUZZ").is_ok_and(|target| target == "inputs");
    if is_input || random.u8(..8) == 0 || file.len() > max_size {
        return fuzzer_mutate(case, size, max_size);
    }
    case[..file.len()].copy_from_slice(&file);
    file.len()
});
