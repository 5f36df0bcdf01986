//! Dunnock.
