//! What needs an operating system: mapped files and threads.

mod mapping;
mod pool;

pub use mapping::Owner;
pub use pool::Pool;
