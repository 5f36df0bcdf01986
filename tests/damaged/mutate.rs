//! Damage that leaves most of a file readable, so that it gets past the first checks.

use fastrand::Rng;

/// Values at the edges of types and of limits.
const EDGES: [i64; 20] = [
    0,
    1,
    2,
    3,
    4,
    7,
    8,
    9,
    -1,
    -2,
    255,
    65_536,
    1 << 24,
    1 << 30,
    i32::MAX as i64,
    i32::MIN as i64,
    1 << 32,
    1 << 62,
    i64::MAX,
    i64::MIN,
];
const FLOATS: [f32; 8] = [0.0, -1.0, 0.5, 1e-40, 1e9, f32::MAX, f32::INFINITY, f32::NAN];

fn other_number(random: &mut Rng, old: i64) -> i64 {
    match random.u8(..8) {
        0..3 => EDGES[random.usize(..EDGES.len())],
        3..5 => old.wrapping_add(random.i64(-2..=2)),
        5 => random.i64(0..60),
        6 => old.wrapping_mul(2),
        _ => old ^ 1 << random.u8(..32),
    }
}

/// Changes one thing in a file of any format.
pub fn damage(random: &mut Rng, file: &mut Vec<u8>) {
    if file.len() < 8 {
        return file.push(random.u8(..));
    }
    match random.u8(..32) {
        0 => file.truncate(random.usize(..file.len())),
        1 | 2 => {
            let at = random.usize(..file.len());
            file[at] = random.u8(..);
        }
        _ if file.starts_with(b"DUNNOCK") => {
            // Any weights are valid, so most damage goes to the tables before them.
            let entry = file.windows(16).find(|entry| entry.starts_with(b"WGHT"));
            let tables =
                entry.map_or(0, |entry| u32::from_le_bytes(entry[8..12].try_into().unwrap()));
            let end = if random.u8(..8) == 0 {
                file.len()
            } else {
                (tables as usize).clamp(8, file.len())
            };
            damage_word(random, &mut file[..end]);
        }
        _ if file.starts_with(b"{") => damage_json(random, file),
        _ if let Some((description, weights)) = split_merged(file) => {
            let (mut description, mut weights) = (description.to_vec(), weights.to_vec());
            let part = if random.u8(..8) == 0 { &mut weights } else { &mut description };
            damage(random, part);
            *file = merge(&description, &weights);
        }
        _ => match Message::parse(file, 0) {
            Some(mut message) => {
                message.damage(random);
                *file = message.encode();
            }
            None => damage_word(random, file),
        },
    }
}

/// The opposite of [`split_merged`].
pub fn merge(description: &[u8], weights: &[u8]) -> Vec<u8> {
    [&(description.len() as u64).to_le_bytes(), description, weights].concat()
}

/// The description and the weights of a merged Paddle model, which starts with the first's length.
pub fn split_merged(file: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = file.split_first_chunk()?;
    rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)
}

/// For tables of aligned numbers: `.dnk` files, flatbuffers and raw tensors.
fn damage_word(random: &mut Rng, bytes: &mut [u8]) {
    let words = bytes.as_chunks_mut::<4>().0;
    if words.is_empty() {
        return;
    }
    let at = random.usize(..words.len());
    let near = random.usize(at.saturating_sub(32)..words.len().min(at + 32));
    let number = other_number(random, i32::from_le_bytes(words[at]).into()).to_le_bytes();
    match random.u8(..10) {
        0 => words[at] = FLOATS[random.usize(..FLOATS.len())].to_le_bytes(),
        1 => words[at] = words[near],
        2 => words[at][2..].copy_from_slice(&number[..2]),
        3 | 4 if at + 1 < words.len() => {
            words[at..at + 2].as_flattened_mut().copy_from_slice(&number)
        }
        _ => words[at].copy_from_slice(&number[..4]),
    }
}

/// Replaces one number, string or constant by another.
fn damage_json(random: &mut Rng, text: &mut Vec<u8>) {
    let is_punctuation = |byte: &u8| b"{}[]:, \n".contains(byte);
    let tokens: Vec<&[u8]> = text.split(is_punctuation).filter(|token| !token.is_empty()).collect();
    let (Some(token), Some(other)) = (random.choice(&tokens), random.choice(&tokens)) else {
        return;
    };
    let replacement = match String::from_utf8_lossy(token).parse() {
        Ok(number) => other_number(random, number).to_string().into_bytes(),
        Err(_) => other.to_vec(),
    };
    let start = token.as_ptr().addr() - text.as_ptr().addr();
    text.splice(start..start + token.len(), replacement);
}

/// A protobuf message of any schema: each field's key and value.
#[derive(Clone)]
struct Message(Vec<(u64, Value)>);

#[derive(Clone)]
enum Value {
    Number(u64),
    Fixed(Vec<u8>),
    Bytes(Vec<u8>),
    Message(Message),
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = 1 + bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(
        bytes
            .split_off(..length)?
            .iter()
            .rev()
            .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
    )
}

fn write_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

impl Message {
    fn parse(mut bytes: &[u8], depth: usize) -> Option<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = read_varint(&mut bytes).filter(|key| (8..512).contains(key) && depth < 16)?;
            let value = match key & 7 {
                0 => Value::Number(read_varint(&mut bytes)?),
                1 => Value::Fixed(bytes.split_off(..8)?.to_vec()),
                5 => Value::Fixed(bytes.split_off(..4)?.to_vec()),
                2 => {
                    let length = read_varint(&mut bytes)?.try_into().ok()?;
                    let inner = bytes.split_off(..length)?;
                    let is_name = inner.iter().all(u8::is_ascii_graphic);
                    let message = (!is_name).then(|| Self::parse(inner, depth + 1)).flatten();
                    message.map_or_else(|| Value::Bytes(inner.to_vec()), Value::Message)
                }
                _ => return None,
            };
            fields.push((key, value));
        }
        Some(Self(fields))
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (key, value) in &self.0 {
            write_varint(&mut bytes, *key);
            let inner = match value {
                Value::Number(number) => {
                    write_varint(&mut bytes, *number);
                    continue;
                }
                Value::Fixed(inner) | Value::Bytes(inner) => inner.clone(),
                Value::Message(message) => message.encode(),
            };
            if key & 7 == 2 {
                write_varint(&mut bytes, inner.len() as u64);
            }
            bytes.extend(inner);
        }
        bytes
    }

    /// The positions that lead to each field, at any depth, with the field's key.
    fn paths(&self) -> Vec<(Vec<usize>, u64)> {
        let mut paths = Vec::new();
        for (position, (key, value)) in self.0.iter().enumerate() {
            paths.push((vec![position], *key));
            if let Value::Message(inner) = value {
                paths.extend(
                    inner
                        .paths()
                        .into_iter()
                        .map(|(path, key)| ([vec![position], path].concat(), key)),
                );
            }
        }
        paths
    }

    /// The fields among which a path ends, and its position there.
    fn follow(&mut self, path: &[usize]) -> (&mut Vec<(u64, Value)>, usize) {
        if path.len() == 1 {
            return (&mut self.0, path[0]);
        }
        let Value::Message(inner) = &mut self.0[path[0]].1 else { unreachable!("a path leads on") };
        inner.follow(&path[1..])
    }

    fn damage(&mut self, random: &mut Rng) {
        let paths = self.paths();
        let (path, key) = &paths[random.usize(..paths.len())];
        // A field of the same number at the same depth is likely to make sense in this one's place.
        let peers: Vec<_> =
            paths.iter().filter(|peer| peer.1 == *key && peer.0.len() == path.len()).collect();
        let (fields, at) = self.follow(&peers[random.usize(..peers.len())].0);
        let peer = fields[at].clone();
        let (fields, at) = self.follow(path);
        match (random.u8(..10), &mut fields[at].1) {
            (0, _) => drop(fields.remove(at)),
            (1, _) => fields.insert(at, peer),
            (2, Value::Bytes(bytes)) => bytes.clear(),
            (_, Value::Number(number)) => *number = other_number(random, *number as i64) as u64,
            (_, Value::Fixed(bytes)) => {
                bytes[..4].copy_from_slice(&FLOATS[random.usize(..FLOATS.len())].to_le_bytes())
            }
            (_, Value::Bytes(bytes)) if !bytes.iter().all(u8::is_ascii_graphic) => {
                damage_word(random, bytes)
            }
            _ => fields[at] = peer,
        }
    }
}
