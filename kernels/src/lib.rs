//! Vector kernels.
#![no_std]
