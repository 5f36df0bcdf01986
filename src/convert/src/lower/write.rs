//! Filling the file's tables from a planned graph, and laying them out.

use std::collections::HashMap;

use bytemuck::{bytes_of, cast_slice};
use dunnock_runtime::Blank;
use dunnock_runtime::format::{
    ALIGNMENT, Field, Header, LayerRecord, Layout, MAGIC, Meaning, NONE, PortRecord, Section, Span,
    StateRecord, Storage, Summary, TensorRecord, VERSION, checksum, tag,
};

use super::arena::Arena;
use super::dims::DimTable;
use crate::Result;
use crate::dim::Dim;
use crate::graph::{Graph, Node, Port, Source, State, Value};

/// Names are for people, so a longer one is cut.
const MAX_NAME_BYTES: usize = 1024;

pub fn write(graph: &Graph, arena: &Arena) -> Result<Vec<u8>> {
    let mut tables = Tables {
        graph,
        arena,
        pools: Pools::default(),
        tensors: Vec::new(),
        indices: HashMap::new(),
    };
    let inputs = graph.inputs.iter().map(|port| tables.port(port)).collect::<Result<Vec<_>>>()?;
    let mut layers =
        graph.nodes.iter().map(|node| tables.layer(node)).collect::<Result<Vec<_>>>()?;
    for chain in layers.split_inclusive_mut(|layer| layer.chained == 0) {
        let followers = chain.len() as u32 - 1;
        chain.iter_mut().for_each(|layer| layer.chained = 0);
        chain[0].chained = followers;
    }
    let outputs = graph.outputs.iter().map(|port| tables.port(port)).collect::<Result<Vec<_>>>()?;
    let states =
        graph.states.iter().map(|state| tables.state(state)).collect::<Result<Vec<_>>>()?;
    let labels: String = graph.labels.iter().map(|label| label.replace('\n', " ") + "\n").collect();
    let summary = Summary { blob_bytes: arena.bytes, live_bytes: arena.live_bytes };
    let Tables { pools, tensors, .. } = &tables;
    Ok(assemble(&[
        (tag::SUMMARY, &[bytes_of(&summary)]),
        (tag::DIMS, &[cast_slice(&pools.dims.records)]),
        (tag::TENSORS, &[cast_slice(tensors)]),
        (tag::LAYERS, &[cast_slice(&layers)]),
        (tag::INPUTS, &[cast_slice(&inputs)]),
        (tag::OUTPUTS, &[cast_slice(&outputs)]),
        (tag::STATES, &[cast_slice(&states)]),
        (tag::WORDS, &[cast_slice(&pools.words)]),
        (tag::TEXT, &[pools.text.as_bytes()]),
        (tag::LABELS, &[labels.as_bytes()]),
        (tag::WEIGHTS, &pools.weights),
    ]))
}

/// Lays out the header, the directory and the sections. Each piece of a section starts a cache line.
fn assemble(sections: &[([u8; 4], &[&[u8]])]) -> Vec<u8> {
    let directory_end = size_of::<Header>() + sections.len() * size_of::<Section>();
    let pieces = sections.iter().flat_map(|(_, pieces)| *pieces);
    let mut file = Vec::with_capacity(
        pieces.fold(2 * directory_end, |sum, piece| sum + piece.len() + ALIGNMENT),
    );
    file.resize(directory_end, 0);
    let mut directory = Vec::new();
    for &(tag, pieces) in sections {
        let offset = file.len().next_multiple_of(ALIGNMENT);
        file.resize(offset, 0);
        for piece in pieces {
            file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
            file.extend_from_slice(piece);
        }
        let required = u32::from(tag != tag::LABELS);
        directory.push(Section {
            tag,
            required,
            offset: offset as u64,
            bytes: (file.len() - offset) as u64,
        });
    }
    file[size_of::<Header>()..directory_end].copy_from_slice(cast_slice(&directory));
    let header = Header {
        magic: MAGIC,
        version: VERSION,
        sections: sections.len() as u32,
        file_bytes: file.len() as u64,
        checksum: checksum(&file),
        reserved: 0,
    };
    file[..size_of::<Header>()].copy_from_slice(bytes_of(&header));
    file
}

/// What the records point into. Equal entries are stored once.
#[derive(Default)]
struct Pools<'a> {
    dims: DimTable,
    words: Vec<u32>,
    word_spans: HashMap<Vec<u32>, Span>,
    text: String,
    text_spans: HashMap<&'a str, Span>,
    weights: Vec<&'a [u8]>,
    weight_offsets: HashMap<&'a [u8], u64>,
    weight_bytes: u64,
}

impl<'a> Pools<'a> {
    fn words(&mut self, words: Vec<u32>) -> Span {
        *self.word_spans.entry(words).or_insert_with_key(|words| {
            let span = Span { start: self.words.len() as u32, len: words.len() as u32 };
            self.words.extend(words);
            span
        })
    }

    fn text(&mut self, text: &'a str) -> Span {
        let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
        *self.text_spans.entry(text).or_insert_with(|| {
            let span = Span { start: self.text.len() as u32, len: text.len() as u32 };
            self.text.push_str(text);
            span
        })
    }

    fn weights(&mut self, bytes: &'a [u8]) -> u64 {
        *self.weight_offsets.entry(bytes).or_insert_with(|| {
            let offset = self.weight_bytes.next_multiple_of(ALIGNMENT as u64);
            self.weight_bytes = offset + bytes.len() as u64;
            self.weights.push(bytes);
            offset
        })
    }

    fn dims(&mut self, graph: &Graph, dims: &[Dim]) -> Result<Span> {
        let indices = dims.iter().map(|dim| self.dims.index(graph, dim)).collect::<Result<_>>()?;
        Ok(self.words(indices))
    }
}

struct Tables<'a> {
    graph: &'a Graph,
    arena: &'a Arena<'a>,
    pools: Pools<'a>,
    tensors: Vec<TensorRecord>,
    indices: HashMap<Value, u32>,
}

impl<'a> Tables<'a> {
    fn tensor(&mut self, value: Value) -> Result<u32> {
        if let Some(&index) = self.indices.get(&value) {
            return Ok(index);
        }
        let info = &self.graph[value];
        let mut record = TensorRecord {
            offset: 0,
            capacity: 0,
            name: self.pools.text(&info.name),
            shape: self.pools.dims(self.graph, &info.shape)?,
            stride: 0,
            data_type: info.data_type as u16,
            storage: Storage::Band as u16,
            layout: Layout::Plain as u32,
            scale: info.quantization.map_or(0.0, |quantization| quantization.scale),
            zero_point: info.quantization.map_or(0, |quantization| quantization.zero_point),
            reserved: 0,
        };
        match (&info.source, self.arena.slot(value)) {
            (Source::Constant(tensor), _) => {
                record = self.in_weights(record, Layout::Plain, tensor.bytes())
            }
            (Source::Packed(layout, tensor), _) => {
                record = self.in_weights(record, *layout, tensor.bytes())
            }
            (_, Some(slot)) => {
                (record.offset, record.capacity) = (slot.offset, slot.capacity);
                (record.stride, record.storage) = (slot.stride as u32, Storage::Arena as u16);
            }
            (_, None) => {}
        }
        self.indices.insert(value, self.tensors.len() as u32);
        self.tensors.push(record);
        Ok(self.tensors.len() as u32 - 1)
    }

    fn in_weights(
        &mut self,
        record: TensorRecord,
        layout: Layout,
        bytes: &'a [u8],
    ) -> TensorRecord {
        let (offset, capacity) = (self.pools.weights(bytes), bytes.len() as u64);
        TensorRecord {
            offset,
            capacity,
            storage: Storage::Weights as u16,
            layout: layout as u32,
            ..record
        }
    }

    fn optional(&mut self, value: Option<Value>) -> Result<u32> {
        value.map_or(Ok(NONE), |value| self.tensor(value))
    }

    /// A layer whose `chained` only says whether the next one follows it.
    fn layer(&mut self, node: &'a Node) -> Result<LayerRecord> {
        let inputs =
            node.inputs.iter().map(|&input| self.optional(input)).collect::<Result<_>>()?;
        let outputs =
            node.outputs.iter().map(|&output| self.tensor(output)).collect::<Result<_>>()?;
        let mut parameters = Vec::new();
        Ok(LayerRecord {
            operator: node.op.encode(&mut |word| parameters.push(word)),
            name: self.pools.text(&node.name),
            parameters: self.pools.words(parameters),
            inputs: self.pools.words(inputs),
            outputs: self.pools.words(outputs),
            extents: self.pools.dims(self.graph, &node.extents)?,
            guard: self.optional(node.guard)?,
            chained: node.chained.into(),
        })
    }

    fn port(&mut self, port: &'a Port) -> Result<PortRecord> {
        let mut parameters = Vec::new();
        let meaning = match (port.image, port.ctc_blank) {
            (Some(image), _) => {
                image.write(&mut |word| parameters.push(word));
                Meaning::Image
            }
            (None, Some(Blank::First)) => Meaning::CtcBlankFirst,
            (None, Some(Blank::Last)) => Meaning::CtcBlankLast,
            (None, None) => Meaning::Tensor,
        };
        Ok(PortRecord {
            tensor: self.tensor(port.value)?,
            name: self.pools.text(&port.name),
            meaning: meaning as u32,
            parameters: self.pools.words(parameters),
        })
    }

    fn state(&mut self, state: &'a State) -> Result<StateRecord> {
        let tensor = self.tensor(state.current)?;
        let initial =
            self.in_weights(self.tensors[tensor as usize], Layout::Plain, state.initial.bytes());
        self.tensors.push(initial);
        Ok(StateRecord { tensor, initial: self.tensors.len() as u32 - 1 })
    }
}
