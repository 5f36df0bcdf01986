//! The program's errors: a message for a person, and exit status 1.

use std::fmt::Display;
use std::path::Path;

#[derive(Debug)]
pub struct Failure(pub String);

pub type Result<T> = std::result::Result<T, Failure>;

impl<E: Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Returns a [`Failure`] with this message.
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::failure::Failure(format!($($message)*))) };
}

pub trait About<T> {
    /// Names the file that an error concerns, unless its message starts with that already.
    fn about(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Failure>> About<T> for std::result::Result<T, E> {
    fn about(self, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let (Failure(message), name) = (error.into(), format!("{}: ", path.display()));
            Failure(if message.starts_with(&name) { message } else { name + &message })
        })
    }
}
