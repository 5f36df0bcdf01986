//! The one kind of FlexBuffer that custom operators' options use: a map from names to numbers.

/// The number under `key` in the map at the root of `bytes`. Booleans are 0 and 1.
pub fn number(bytes: &[u8], key: &str) -> Option<f64> {
    const MAP: u8 = 9;
    let unsigned = |position: usize, width: usize| {
        let mut word = [0; 8];
        word.get_mut(..width)?.copy_from_slice(bytes.get(position..)?.get(..width)?);
        Some(u64::from_le_bytes(word))
    };
    let size = |position, width| usize::try_from(unsigned(position, width)?).ok();
    let follow = |position: usize, width| position.checked_sub(size(position, width)?);

    let &[.., root_type, root_width] = bytes else { return None };
    let root = bytes.len().checked_sub(2 + usize::from(root_width))?;
    let values = follow(root, root_width.into()).filter(|_| root_type >> 2 == MAP)?;
    // Before the values stand the offset of the keys, their width, and their number.
    let width = 1 << (root_type & 3);
    let header = values.checked_sub(3 * width)?;
    let (keys, key_width) = (follow(header, width)?, size(header + width, width)?.min(8));
    let count = size(header + 2 * width, width).filter(|&count| count <= bytes.len() / width)?;
    let is_key = |index: &usize| {
        let name = follow(keys + index * key_width, key_width).and_then(|start| bytes.get(start..));
        name.and_then(|name| name.strip_prefix(key.as_bytes()))
            .is_some_and(|rest| rest.starts_with(&[0]))
    };
    let index = (0..count).find(is_key)?;
    let bits = unsigned(values + index * width, width)?;
    let unused = 64 - 8 * width;
    match (bytes.get(values + count * width + index)? >> 2, width) {
        (1, _) => Some(((bits << unused) as i64 >> unused) as f64),
        (2 | 26, _) => Some(bits as f64),
        (3, 4) => Some(f32::from_bits(bits as u32).into()),
        (3, 8) => Some(f64::from_bits(bits)),
        _ => None,
    }
}
