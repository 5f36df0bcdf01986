//! Fork-join over a fixed set of threads.
