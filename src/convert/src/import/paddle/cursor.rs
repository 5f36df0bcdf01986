//! Reading the fixed-width fields of parameter files.

use bytemuck::Pod;

use crate::Result;

/// The part of a file that has not been read yet.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let left = self.0.len();
        let taken = usize::try_from(length).ok().and_then(|length| self.0.split_off(..length));
        taken.ok_or_else(|| {
            invalid!("the file is truncated: {length} bytes are needed and {left} are left")
        })
    }

    pub fn read<T: Pod>(&mut self) -> Result<T> {
        Ok(bytemuck::pod_read_unaligned(self.take(size_of::<T>() as u64)?))
    }

    /// Checks that nothing is left.
    pub fn finish(self) -> Result<()> {
        ensure!(self.0.is_empty(), "{} bytes are left after the last parameter", self.0.len());
        Ok(())
    }
}
