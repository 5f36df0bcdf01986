//! Label files, and fitting them to a model's classes.
//!
//! A text file can often be read in several ways: `1 star` may be a name or a numbered line, and an
//! empty line may be stray or hold a place. [`Labels`] keeps every reading, likeliest first, and the
//! number of classes chooses among them. An empty label stands for a class that has no name.

mod lines;
mod structured;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;

use dunnock_runtime::Blank;

use crate::files::Inputs;
pub use structured::python_literal;

/// The size of the largest label file.
pub const MAX_FILE_BYTES: u64 = 16 << 20;
/// The most lines of a file, and one more than the highest number that a label may have.
const MAX_LABELS: usize = 1 << 20;

/// What label files call a class that stands for nothing, in lower case.
const BACKGROUNDS: [&str; 7] =
    ["", "background", "_background_", "__background__", "???", "dummy", "bg"];
const BLANKS: [&str; 8] =
    ["blank", "<blank>", "[blank]", "<blk>", "<b>", "<pad>", "[pad]", "<eps>"];

/// What a model needs of its labels.
#[derive(Clone, Debug, PartialEq)]
pub enum Classes {
    /// A name for each class of an output that has one of these numbers of them.
    Exactly(Vec<usize>),
    /// The characters of a recogniser that has this many classes, its blank included.
    Alphabet(usize, Blank),
    /// Nothing is certain, but its outputs have these sizes.
    Perhaps(Vec<usize>),
}

/// The names of a model's classes or characters.
#[derive(Clone, Debug)]
pub struct Labels {
    /// Never empty.
    readings: Vec<Vec<String>>,
}

/// Names that are to be taken as they are.
impl From<Vec<String>> for Labels {
    fn from(names: Vec<String>) -> Self {
        Self { readings: vec![names] }
    }
}

impl Labels {
    /// Reads a file of lines, JSON or YAML. The error names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        Inputs::note(path);
        let mut bytes = Vec::new();
        let outcome = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())
            .and_then(|_| Self::parse(&bytes, path));
        outcome.map_err(|reason| format!("{}: {reason}", path.display()))
    }

    /// Reads what a file of this name holds.
    pub fn parse(bytes: &[u8], name: &Path) -> Result<Self, String> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err("it is over the limit of 16 MiB".to_owned());
        }
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or("it is not UTF-8 text")?.trim_start_matches('\u{feff}');
        // Old editors end a file with Ctrl-Z.
        let text = text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n");
        let labels = match structured::names(&text, name)? {
            Some(names) => names.into(),
            None if text.lines().count() > MAX_LABELS => {
                return Err(format!("it is over the limit of {MAX_LABELS} lines"));
            }
            None => Self { readings: lines::readings(&text) },
        };
        if labels.count() == 0 { Err("it holds no labels".to_owned()) } else { Ok(labels) }
    }

    /// Reads a list, or a map between numbers and names.
    pub fn from_value(value: &serde_json::Value) -> Option<Self> {
        structured::listed(value).map(Self::from)
    }

    /// The names, where nothing is known of the model.
    pub fn likeliest(&self) -> &[String] {
        &self.readings[0]
    }

    /// How many of those there are.
    pub fn count(&self) -> usize {
        self.likeliest().len()
    }

    /// The name of each class. An alphabet leaves out the blank, and may lack the space at its end.
    pub fn fit(&self, classes: &Classes) -> Result<Vec<String>, String> {
        let count = self.count();
        let readings = || self.readings.iter();
        let exactly = |counts: &[usize]| readings().find(|names| counts.contains(&names.len()));
        match classes {
            Classes::Exactly(counts) => {
                let offset = |names| counts.iter().find_map(|&count| with_offset(names, count));
                let names = exactly(counts).cloned();
                names.or_else(|| readings().map(Vec::as_slice).find_map(offset)).ok_or_else(|| {
                    let classes = counts[0];
                    format!("there are {count} labels, and the model has {classes} classes")
                })
            }
            &Classes::Alphabet(classes, blank) => {
                readings().find_map(|names| alphabet(names, classes, blank)).ok_or_else(|| {
                    format!(
                        "there are {count} labels, and the model has {classes} classes, of which \
                         one is the blank and one may be the space"
                    )
                })
            }
            Classes::Perhaps(sizes) => Ok(exactly(sizes).unwrap_or(&self.readings[0]).clone()),
        }
    }
}

fn is_among(name: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Takes off or adds a background class, but only where it is plain that this is what differs.
fn with_offset(names: &[String], classes: usize) -> Option<Vec<String>> {
    let (first, rest) = names.split_first()?;
    match (names.len(), classes) {
        _ if is_among(first, &BACKGROUNDS) => (rest.len() == classes).then(|| rest.to_vec()),
        // TensorFlow's ImageNet models have a background before the thousand classes.
        (1000, 1001) => Some([&["background".to_owned()], names].concat()),
        _ => None,
    }
}

fn alphabet(names: &[String], classes: usize, blank: Blank) -> Option<Vec<String>> {
    let (end, rest) = if blank == Blank::First { names.split_first() } else { names.split_last() }?;
    let lists_blank = names.len() == classes || is_among(end, &BLANKS);
    let names = if lists_blank { rest } else { names };
    (1..=2).contains(&classes.checked_sub(names.len())?).then(|| lines::without_numbers(names))
}

/// Puts each name at its number. There is no such list if a number is repeated or is too high.
fn placed(entries: impl IntoIterator<Item = (usize, String)>) -> Option<Vec<String>> {
    let mut names: Vec<Option<String>> = Vec::new();
    for (index, name) in entries {
        if index >= MAX_LABELS {
            return None;
        }
        names.resize(names.len().max(index + 1), None);
        if names[index].replace(name).is_some() {
            return None;
        }
    }
    Some(names.into_iter().map(Option::unwrap_or_default).collect())
}
