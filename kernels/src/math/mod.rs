//! Element-wise functions, reductions, normalisation and data movement.
