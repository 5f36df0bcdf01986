//! libFuzzer targets: the verifier followed by a run, and each importer followed by the same.
//!
//! `DUNNOCK_FUZZ` names the target. Each case of an importer is written to `DUNNOCK_FUZZ_FOLDER`.
#![no_main]

#[path = "../damaged/exercise.rs"]
mod exercise;
#[path = "../damaged/mutate.rs"]
mod mutate;

use std::env;

use dunnock::convert::Precision;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|case: &[u8]| {
    let target = env::var("DUNNOCK_FUZZ").expect("run.sh sets it");
    if target == "dnk" {
        return drop(exercise::dnk(case));
    }
    let folder = env::var("DUNNOCK_FUZZ_FOLDER").expect("run.sh sets it");
    let path = exercise::write(folder.as_ref(), &target, case);
    exercise::source(
        &path,
        if case.len().is_multiple_of(4) { Precision::F16 } else { Precision::F32 },
    );
});

fuzz_mutator!(|case: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let (mut random, mut file) = (fastrand::Rng::with_seed(seed.into()), case[..size].to_vec());
    (0..random.u8(1..=2)).for_each(|_| mutate::damage(&mut random, &mut file));
    if random.u8(..8) == 0 || file.len() > max_size {
        return fuzzer_mutate(case, size, max_size);
    }
    case[..file.len()].copy_from_slice(&file);
    file.len()
});
