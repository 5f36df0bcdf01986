//! The one kind of FlexBuffer that custom operators' options use: a map from names to numbers.
//! The `flexbuffers` crate panics on damaged ones.

/// The most entries in a map, and the most bytes in a key.
const MAX_LENGTH: usize = 256;

/// Each key of the map at the root of `bytes`, with its value if that is a number or a Boolean.
pub fn entries(bytes: &[u8]) -> Option<Vec<(String, Option<f64>)>> {
    const INT: u8 = 1;
    const UINT: u8 = 2;
    const FLOAT: u8 = 3;
    const BOOL: u8 = 26;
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
    let keys = follow(header, width)?;
    let key_width = size(header + width, width)?.min(8);
    let count = size(header + 2 * width, width).filter(|&count| count <= MAX_LENGTH)?;
    let entry = |index: usize| {
        let key = bytes.get(follow(keys + index * key_width, key_width)?..)?;
        let key = &key[..key.iter().take(MAX_LENGTH).position(|&byte| byte == 0)?];
        let bits = unsigned(values + index * width, width)?;
        let unused = 64 - 8 * width;
        let number = match (bytes.get(values + count * width + index)? >> 2, width) {
            (INT, _) => Some(((bits << unused) as i64 >> unused) as f64),
            (UINT | BOOL, _) => Some(bits as f64),
            (FLOAT, 4) => Some(f32::from_bits(bits as u32).into()),
            (FLOAT, 8) => Some(f64::from_bits(bits)),
            _ => None,
        };
        Some((String::from_utf8_lossy(key).into_owned(), number))
    };
    (0..count).map(entry).collect()
}
