//! The tables of a `.dnk` file, read in place with every index checked.

mod sizes;

use bytemuck::Pod;

pub use sizes::Sizes;

use crate::format::{
    DimRecord, Header, LayerRecord, MAGIC, MAX_BYTES, NONE, PortRecord, REQUIRED_ALIGNMENT,
    Section, Span, StateRecord, Summary, TensorRecord, VERSION, tag,
};
use crate::operator::table::Row;
use crate::ops::{Op, TABLE};
use crate::tensor::TensorInfo;
use crate::{DataType, Error, Fault, Text};

const OUT_OF_RANGE: Fault = Fault("an index is out of range");

/// A file split into its sections.
#[derive(Clone, Copy, Default)]
pub struct Plan<'a> {
    /// The whole file.
    pub file: &'a [u8],
    /// The part of the arena that holds blobs and state.
    pub blob_bytes: usize,
    /// The most bytes that are live at once.
    pub live_bytes: u64,
    /// The dimension table.
    pub dims: &'a [DimRecord],
    /// The tensors.
    pub tensors: &'a [TensorRecord],
    /// The layers, in order.
    pub layers: &'a [LayerRecord],
    /// The model's inputs.
    pub inputs: &'a [PortRecord],
    /// The model's outputs.
    pub outputs: &'a [PortRecord],
    /// The tensors that outlive a run.
    pub states: &'a [StateRecord],
    /// The labels, each ended by a line feed; not yet known to be UTF-8.
    pub labels: &'a [u8],
    /// The words of the task record.
    pub task: &'a [u32],
    /// Keys and values, each ended by a NUL; not yet known to be UTF-8.
    pub metadata: &'a [u8],
    /// The names of a TFLite signature; not known to be UTF-8.
    pub signature: &'a [u8],
    /// The constants.
    pub weights: &'a [u8],
    words: &'a [u32],
    text: &'a [u8],
}

/// A layer, with its lists looked up.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    /// The operator's code.
    pub code: u32,
    /// The words of its parameters.
    pub parameters: &'a [u32],
    /// Input tensors, [`NONE`] for an absent one.
    pub inputs: &'a [u32],
    /// Output tensors.
    pub outputs: &'a [u32],
    /// Indices into the dimension table.
    pub extents: &'a [u32],
    /// The Boolean scalar that must be true for it to run.
    pub guard: Option<u32>,
    /// How many of the following layers run depth-first with it.
    pub chained: usize,
}

impl Layer<'_> {
    /// The operator with its parameters.
    pub fn op(&self) -> Result<Op, Fault> {
        Op::decode(self.code, self.parameters)
    }

    pub(crate) fn row(&self) -> Result<&'static Row, Fault> {
        Ok(&TABLE[Row::find(self.code)?])
    }

    /// Whether it only adds to the end of its first input.
    pub(crate) fn extends(&self) -> bool {
        let accepts = self.row().and_then(|row| (row.functions()?.accepts)(self.parameters));
        accepts.is_ok_and(|accepts| accepts.extends)
    }

    /// The operator's name.
    pub fn operator(&self) -> &'static str {
        self.row().map_or("unknown operator", |row| row.name)
    }
}

impl<'a> Plan<'a> {
    /// Reads the header and the section directory. The tables' contents are not yet verified.
    pub(crate) fn parse(file: &'a [u8]) -> Result<Self, Error> {
        let header = read_header(file)?;
        let file = &file[..header.file_bytes as usize];
        let directory_bytes = u64::from(header.sections) * size_of::<Section>() as u64;
        let directory: &[Section] = table(file, size_of::<Header>() as u64, directory_bytes)?;
        ensure!(is_whole_directory(file, directory), "its header is damaged");
        let mut plan = Self { file, ..Self::default() };
        let mut summary: &[Summary] = &[];
        for &Section { tag, required, offset, bytes } in directory {
            ensure!(offset.is_multiple_of(REQUIRED_ALIGNMENT as u64), "a section is misaligned");
            match tag {
                tag::SUMMARY => summary = table(file, offset, bytes)?,
                tag::DIMS => plan.dims = table(file, offset, bytes)?,
                tag::TENSORS => plan.tensors = table(file, offset, bytes)?,
                tag::LAYERS => plan.layers = table(file, offset, bytes)?,
                tag::INPUTS => plan.inputs = table(file, offset, bytes)?,
                tag::OUTPUTS => plan.outputs = table(file, offset, bytes)?,
                tag::STATES => plan.states = table(file, offset, bytes)?,
                tag::WORDS => plan.words = table(file, offset, bytes)?,
                tag::TEXT => plan.text = table(file, offset, bytes)?,
                tag::LABELS => plan.labels = table(file, offset, bytes)?,
                tag::TASK => plan.task = table(file, offset, bytes)?,
                tag::SIGNATURE => plan.signature = table(file, offset, bytes)?,
                tag::METADATA => plan.metadata = table(file, offset, bytes)?,
                tag::WEIGHTS => plan.weights = table(file, offset, bytes)?,
                _ => {
                    ensure!(required == 0, "it has a section that needs a newer Dunnock");
                    table::<u8>(file, offset, bytes)?;
                }
            }
        }
        let weights = directory.iter().rfind(|section| section.tag == tag::WEIGHTS);
        let is_apart = |section: &Section| {
            let shared = weights.map_or(0..0, |weights| {
                let end = (section.offset + section.bytes).min(weights.offset + weights.bytes);
                section.offset.max(weights.offset)..end
            });
            shared.is_empty() || section.tag == tag::WEIGHTS
        };
        ensure!(directory.iter().all(is_apart), "a table lies among the weights");
        let summary = summary.first().ok_or(Fault("it has no summary"))?;
        ensure!(summary.blob_bytes <= MAX_BYTES as u64, over_limit!("its arena is"));
        plan.blob_bytes = summary.blob_bytes as usize;
        plan.live_bytes = summary.live_bytes;
        Ok(plan)
    }

    /// The words that `span` covers.
    pub fn words(&self, span: Span) -> Result<&'a [u32], Fault> {
        span.of(self.words).ok_or(OUT_OF_RANGE)
    }

    /// The name that `span` covers, or nothing if it is damaged.
    pub fn text(&self, span: Span) -> &'a str {
        span.of(self.text).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }

    /// One tensor's record.
    pub fn tensor(&self, index: u32) -> Result<&'a TensorRecord, Fault> {
        self.tensors.get(index as usize).ok_or(OUT_OF_RANGE)
    }

    /// One layer.
    pub fn layer(&self, index: usize) -> Result<Layer<'a>, Fault> {
        let record = self.layers.get(index).ok_or(OUT_OF_RANGE)?;
        Ok(Layer {
            code: record.operator,
            parameters: self.words(record.parameters)?,
            inputs: self.words(record.inputs)?,
            outputs: self.words(record.outputs)?,
            extents: self.words(record.extents)?,
            guard: (record.guard != NONE).then_some(record.guard),
            chained: record.chained as usize,
        })
    }

    /// One layer's name.
    pub fn layer_name(&self, index: usize) -> &'a str {
        self.layers.get(index).map_or("", |record| self.text(record.name))
    }

    /// What a build must have to run it: each of its operators, and `float16` if it computes in that.
    pub fn needs(&self) -> impl Iterator<Item = &'static str> + use<'a> {
        let layers = self.layers;
        let is_used = move |row: &&Row| layers.iter().any(|layer| layer.operator == row.code);
        let has_halves = self.tensors.iter().any(|tensor| tensor.data_type == DataType::F16 as u16);
        TABLE.iter().filter(is_used).map(|row| row.name).chain(has_halves.then_some("float16"))
    }

    /// The index of the first layer of each step: a lone layer, or a chain.
    pub fn steps(&self) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let layers = self.layers;
        core::iter::successors(Some(0), move |&first: &usize| {
            first.checked_add(layers.get(first)?.chained as usize)?.checked_add(1)
        })
        .take_while(move |&first| first < layers.len())
    }

    /// The bytes of a constant that [`Sizes::tensor`] described.
    pub fn weights(&self, info: &TensorInfo) -> &'a [u8] {
        &self.weights[info.offset..][..info.bytes]
    }

    /// Makes an error that names a layer.
    pub fn blame(&self, index: usize, fault: Fault) -> Error {
        let operator = self.layer(index).map_or("unknown operator", |layer| layer.operator());
        let name = Text::new(self.layer_name(index));
        match fault {
            Fault::NOT_LINKED => Error::NotLinked { name, operator, part: "" },
            Fault::HALF_NOT_LINKED => Error::NotLinked { name, operator, part: " in float16" },
            Fault(reason) => Error::Layer { name, operator, reason },
        }
    }
}

/// The checksum leaves out the header, so its count of sections must be shown right in another way:
/// the directory ends before the first section, and only zeros lie between them.
fn is_whole_directory(file: &[u8], directory: &[Section]) -> bool {
    let end = size_of::<Header>() + size_of_val(directory);
    let first = directory.iter().map(|section| section.offset).min().unwrap_or(0);
    let gap = usize::try_from(first).ok().and_then(|first| file.get(end..first));
    gap.is_some_and(|gap| gap.iter().all(|&byte| byte == 0))
}

fn read_header(file: &[u8]) -> Result<Header, Error> {
    let found = file.len() as u64;
    if !file.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic) {
        return Err(Error::NotAModel);
    }
    let expected = size_of::<Header>();
    let bytes =
        file.get(..expected).ok_or(Error::Truncated { found, expected: expected as u64 })?;
    let header: Header = bytemuck::pod_read_unaligned(bytes);
    if header.version != VERSION {
        return Err(Error::Version { found: header.version });
    }
    ensure!(header.reserved == 0, "its header is damaged");
    if found < header.file_bytes {
        return Err(Error::Truncated { found, expected: header.file_bytes });
    }
    if !file.as_ptr().addr().is_multiple_of(REQUIRED_ALIGNMENT) {
        return Err(Error::Misaligned { what: "model", alignment: REQUIRED_ALIGNMENT });
    }
    Ok(header)
}

fn table<T: Pod>(file: &[u8], offset: u64, bytes: u64) -> Result<&[T], Fault> {
    let inside = offset.checked_add(bytes).is_some_and(|end| end <= file.len() as u64);
    ensure!(inside, "a section lies outside the file");
    bytemuck::try_cast_slice(&file[offset as usize..][..bytes as usize])
        .map_err(|_| Fault("a section is not a whole table"))
}
