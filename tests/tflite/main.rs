//! TFLite models through the Rust API. The comparisons with LiteRT are the Python tests beside this.
#![cfg(feature = "convert")]

use std::path::{Path, PathBuf};

use dunnock::convert::Converter;
use dunnock::{Options, Session};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tflite").join(name)
}

#[test]
fn a_reset_makes_a_streaming_model_start_again() {
    let converted = Converter::new(fixture("streaming_int8.tflite")).convert().unwrap();
    let mut session = Session::new(converted.model(), &Options::new()).unwrap();
    let hear = |session: &mut Session| {
        session.input_mut::<i8>(0).unwrap().fill(90);
        session.run().unwrap();
        session.output::<u8>(0).unwrap().to_vec()
    };
    let first = hear(&mut session);
    assert_ne!(hear(&mut session), first);
    session.reset();
    assert_eq!(hear(&mut session), first);
}
