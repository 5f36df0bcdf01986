//! Integer kernels for quantised models.
