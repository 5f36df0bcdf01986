//! How a session runs.

use core::fmt;

use dunnock_kernels::{Family, Isa};

use crate::{Error, Executor};

/// A set of CPU kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The fastest that the machine has.
    #[default]
    Auto,
    /// Plain Rust, which runs anywhere.
    Portable,
    /// NEON, on armv7 or aarch64.
    Neon,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512.
    Avx512,
}

impl Backend {
    pub(crate) fn of(isa: Isa) -> Self {
        match isa.family() {
            Family::Portable => Self::Portable,
            Family::Neon => Self::Neon,
            Family::Avx2 => Self::Avx2,
            Family::Avx512 => Self::Avx512,
        }
    }

    pub(crate) fn isa(self) -> Result<Isa, Error> {
        Isa::available()
            .find(|&isa| self == Self::Auto || self == Self::of(isa))
            .ok_or(Error::BackendUnavailable { backend: self })
    }

    /// Whether this machine can run it.
    pub fn is_available(self) -> bool {
        self.isa().is_ok()
    }
}

/// Writes the name that `--backend` takes.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        })
    }
}

/// A session's settings. The default is one thread on the best backend.
#[derive(Clone)]
#[must_use]
pub struct Options<'a> {
    pub(crate) threads: usize,
    pub(crate) backend: Backend,
    pub(crate) executor: Option<&'a dyn Executor>,
}

impl<'a> Options<'a> {
    /// The default settings.
    pub fn new() -> Self {
        Self { threads: 1, backend: Backend::Auto, executor: None }
    }

    /// Uses from 1 to 256 threads, the caller's included. Results do not depend on the number.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Uses this backend, or fails if the machine lacks it.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Borrows threads from `executor`, so that the session starts none of its own.
    pub fn executor(self, executor: &'a dyn Executor) -> Self {
        Self { executor: Some(executor), ..self }
    }
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self::new()
    }
}
