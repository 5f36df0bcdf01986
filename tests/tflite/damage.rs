//! Damaging the files of a source model, which must then convert or be refused, but never panic.

use std::fs;
use std::path::Path;

use dunnock::convert::Converter;

/// How many damaged copies are tried for each one that `rounds` asks for. Emulators get fewer.
fn effort() -> f64 {
    let usual = if cfg!(target_arch = "x86_64") { 1.0 } else { 0.03 };
    std::env::var("DUNNOCK_FUZZ_EFFORT").map_or(usual, |effort| effort.parse().unwrap())
}

/// Changes a few of the first `span` bytes of `file`, or cuts it short, and converts each result.
pub fn survives(converter: &Converter, file: &Path, span: usize, rounds: usize) {
    converter.convert().unwrap();
    let (original, mut random) = (fs::read(file).unwrap(), fastrand::Rng::with_seed(7));
    let (rounds, mut refused) = ((rounds as f64 * effort()).ceil() as usize, 0);
    for round in 0..rounds {
        let mut bytes = original.clone();
        for _ in 0..random.usize(1..4) {
            let byte = &mut bytes[random.usize(..span.min(original.len()))];
            *byte = match random.u8(..4) {
                // Text stays well formed, so that the damage gets past the parser.
                _ if byte.is_ascii_digit() => random.u8(b'0'..=b'9'),
                _ if original[0] == b'{' => continue,
                0 => byte.wrapping_add(1),
                1 => random.u8(..8),
                2 => random.choice([0, 0x7f, 0x80, 0xff]).unwrap(),
                _ => random.u8(..),
            };
        }
        if round % 10 == 0 {
            bytes.truncate(random.usize(..bytes.len() / 2));
        }
        fs::write(file, bytes).unwrap();
        let outcome = std::panic::catch_unwind(|| converter.convert().is_err());
        refused += usize::from(outcome.unwrap_or_else(|_| panic!("round {round} of {file:?}")));
    }
    assert!(refused >= rounds / 10, "only {refused} of {rounds} were refused");
    fs::write(file, original).unwrap();
}
