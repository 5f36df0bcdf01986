//! The converter's public face: the options, and the order of the stages.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dunnock_common::files::{Draft, Inputs};
use dunnock_runtime::Model;
use dunnock_runtime::format::ALIGNMENT;

use crate::build::Builder;
use crate::describe::Description;
use crate::graph::Kind;
use crate::import::paddle::Parameters;
use crate::import::{Carry, Request, ShapeRequest, SourceInput, import_with};
use crate::lower::Lowered;
use crate::{Converted, Error, Result, Samples, Tensor, lower, passes, quantize, source, weights};

/// The arithmetic that a converted model uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// That of the source: 32-bit floats, or integers where the source is quantised.
    #[default]
    F32,
    /// 16-bit floats for convolutions and what lies between them.
    F16,
    /// 8-bit integers, which a float source needs [`Converter::calibration`] for.
    Int8,
    /// Matrices, filters and tables in 8 bits, and all else in floats. It needs no samples.
    Int8Weights,
    /// The same in 4 bits, with a scale for each 32. Small layers and tables keep 8 bits.
    Int4Weights,
}

/// Turns an ONNX, TFLite or PaddlePaddle model into a `.dnk` file.
///
/// ```no_run
/// # use dunnock_convert::Converter;
/// Converter::new("recogniser.onnx")
///     .shape(None, [1..=1, 3..=3, 48..=48, 16..=2048])
///     .convert()?
///     .write("recogniser.dnk")?;
/// # Ok::<(), dunnock_convert::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Converter {
    pub(crate) source: PathBuf,
    parameters: Parameters,
    shapes: Vec<ShapeRequest>,
    pub(crate) dims: BTreeMap<String, RangeInclusive<usize>>,
    constants: BTreeMap<String, Tensor>,
    carries: Vec<Carry>,
    pub(crate) examples: Vec<Tensor>,
    outputs: Vec<String>,
    signature: Option<String>,
    limits: Vec<(Option<String>, usize)>,
    precision: Precision,
    calibration: Arc<dyn Samples>,
    min_snr: f32,
    keep_f32: Vec<String>,
    quantized_io: bool,
    chains: bool,
    pub(crate) metadata: BTreeMap<String, String>,
    winograd_growth: f32,
    pub(crate) given: Description,
}

impl Converter {
    /// Starts from a model file, or a Fluid model's folder. Weights beside it are found.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            parameters: Parameters::default(),
            shapes: Vec::new(),
            dims: BTreeMap::new(),
            constants: BTreeMap::new(),
            carries: Vec::new(),
            examples: Vec::new(),
            outputs: Vec::new(),
            signature: None,
            limits: Vec::new(),
            precision: Precision::default(),
            calibration: Arc::new(Vec::new()),
            min_snr: quantize::MIN_SNR,
            keep_f32: Vec::new(),
            quantized_io: false,
            chains: true,
            metadata: Default::default(),
            winograd_growth: lower::DEFAULT_GROWTH,
            given: Description::default(),
        }
    }

    /// Names the folder of parameters that goes with an unmerged PaddlePaddle configuration.
    pub fn parameters(self, folder: impl Into<PathBuf>) -> Self {
        Self { parameters: Parameters::Folder(folder.into()), ..self }
    }

    /// Makes up the parameters of an unmerged PaddlePaddle configuration, as Paddle's benchmark does.
    #[doc(hidden)]
    pub fn random_parameters(self) -> Self {
        Self { parameters: Parameters::Random, ..self }
    }

    /// Gives the sizes that each axis of an input may take: of the input named, or else the next.
    pub fn shape(
        mut self,
        input: Option<&str>,
        sizes: impl IntoIterator<Item = RangeInclusive<usize>>,
    ) -> Self {
        self.shapes.push(ShapeRequest {
            name: input.map(str::to_owned),
            sizes: sizes.into_iter().collect(),
        });
        self
    }

    /// Gives the sizes that every input's dimension of this name may take, unless the input has a
    /// [`shape`](Self::shape). Only ONNX names its dimensions.
    pub fn dim(mut self, name: &str, sizes: RangeInclusive<usize>) -> Self {
        self.dims.insert(name.to_owned(), sizes);
        self
    }

    /// Makes an input a constant, and drops it from the inputs. A vector takes the input's shape.
    pub fn fix(mut self, input: &str, values: Tensor) -> Self {
        self.constants.insert(input.to_owned(), values);
        self
    }

    /// Keeps an output in the session as the next run's input, and drops both from the model's ports.
    /// A `*` in both names stands for any text, as in `carry("present.*", "past_key_values.*")`.
    ///
    /// The input starts as zeros at its smallest size, and does so again after a reset. One of its axes
    /// may have a range, along which it grows in place.
    pub fn carry(mut self, output: &str, input: &str) -> Self {
        self.carries.push(Carry { output: output.to_owned(), input: input.to_owned() });
        self
    }

    /// Gives a value for every input. These set the shapes that [`shape`](Self::shape) does not,
    /// and an input that must be a constant is fixed at its value: a run with another value fails.
    pub fn examples(self, examples: Vec<Tensor>) -> Self {
        Self { examples, ..self }
    }

    /// Makes a blob an output. The blobs named take the place of the model's own outputs.
    pub fn output(mut self, blob: &str) -> Self {
        self.outputs.push(blob.to_owned());
        self
    }

    /// Chooses among a TFLite model's signatures.
    pub fn signature(self, key: &str) -> Self {
        Self { signature: Some(key.to_owned()), ..self }
    }

    /// Gives the most that a size from the data may be: one that the named blob has or gives, or else
    /// any that the graph does not bound. A run that needs more fails.
    pub fn limit(mut self, blob: Option<&str>, most: usize) -> Self {
        self.limits.push((blob.map(str::to_owned), most));
        self
    }

    /// Sets the arithmetic.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Gives the samples on which [`Precision::Int8`] measures ranges: each a value for every input.
    pub fn calibration(self, calibration: Vec<Vec<Tensor>>) -> Self {
        self.samples(calibration)
    }

    /// Like [`calibration`](Self::calibration), for samples that are read one at a time.
    #[doc(hidden)]
    pub fn samples(self, samples: impl Samples + 'static) -> Self {
        Self { calibration: Arc::new(samples), ..self }
    }

    /// Sets the signal-to-noise ratio, in decibels, that a calibrated model's outputs must have.
    /// Layers stay in 32-bit floats until they do. The default is 15.
    pub fn min_snr(self, min_snr: f32) -> Self {
        Self { min_snr, ..self }
    }

    /// Keeps a layer in 32-bit floats, whatever the precision.
    pub fn keep_f32(mut self, layer: &str) -> Self {
        self.keep_f32.push(layer.to_owned());
        self
    }

    /// Makes the inputs and outputs of a quantised model integers, whatever they are in the source.
    pub fn quantized_io(self, quantized_io: bool) -> Self {
        Self { quantized_io, ..self }
    }

    /// Sets whether chains of layers run depth-first, as they do by default.
    pub fn chains(self, chains: bool) -> Self {
        Self { chains, ..self }
    }

    /// Sets how many times as large the weights may become so that 3x3 filters run by Winograd's
    /// method, which is up to twice as fast. The default is 2, and 1 gives the smallest file.
    pub fn winograd_growth(self, winograd_growth: f32) -> Self {
        Self { winograd_growth, ..self }
    }

    /// Imports, optimises, packs and plans the model. The same source and options give the same bytes.
    pub fn convert(&self) -> Result<Converted> {
        self.convert_reporting(&|_| {})
    }

    /// Like [`convert`](Self::convert), and tells `progress` how many calibration samples are done.
    pub fn convert_reporting(&self, progress: &dyn Fn(usize)) -> Result<Converted> {
        self.convert_with(progress, &|lowered, _| Ok(Model::owning(lowered.into_aligned()?)))
    }

    /// Like [`convert_reporting`](Self::convert_reporting) and then [`Converted::write`], but the
    /// weights go to the file a few at a time, and the result maps it. This takes the least memory.
    pub fn convert_to(
        &self,
        path: impl AsRef<Path>,
        progress: &dyn Fn(usize),
    ) -> Result<Converted> {
        let path = path.as_ref();
        // The header comes first and is known last, so a pipe must wait for all of it.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            let converted = self.convert_reporting(progress)?;
            return converted.write(path).map(|()| converted);
        }
        self.convert_with(progress, &|lowered, inputs| stream(lowered, path, inputs))
    }

    fn convert_with(&self, progress: &dyn Fn(usize), store: &Store) -> Result<Converted> {
        if let Some((name, _)) = self.dims.iter().find(|(_, sizes)| sizes.is_empty()) {
            return Err(invalid!("the range of dimension '{name}' is empty"));
        }
        ensure!(self.winograd_growth >= 1.0, "the growth for Winograd must be 1 or more");
        let mut lowered = self.clone();
        let refusal = match self.plan(progress, store)? {
            Ok(converted) => return Ok(converted),
            Err(refusal) => refusal,
        };
        // The arena is planned at the top of each range, which the graph may be unable to take.
        for multiple in [2, 8, 32, 128] {
            let mut is_lower = false;
            for range in lowered
                .shapes
                .iter_mut()
                .flat_map(|shape| &mut shape.sizes)
                .chain(lowered.dims.values_mut())
                .filter(|range| range.end() - range.start() >= multiple)
            {
                is_lower |= !range.end().is_multiple_of(multiple);
                *range = *range.start()..=range.end() / multiple * multiple;
            }
            if is_lower && let Ok(converted) = lowered.plan(progress, store)? {
                return Ok(converted);
            }
        }
        Err(refusal.into())
    }

    /// Converts at its sizes as they are. The inner error is the verifier's.
    fn plan(
        &self,
        progress: &dyn Fn(usize),
        store: &Store,
    ) -> Result<Result<Converted, dunnock_runtime::Error>> {
        let mut request = self.request();
        request.shapes = self.or_described(&self.shapes)?;
        let (graph, inputs) = Inputs::during(|| -> Result<Builder> {
            let mut graph = import_with(request, |request| self.import(request))?;
            self.given.attach(&mut graph, !self.outputs.is_empty())?;
            Ok(graph)
        });
        let mut graph = graph?;
        graph.about.metadata = self.checked_metadata()?;
        weights::prepare(&mut graph)?;
        passes::simplify(&mut graph)?;
        if let Some(name) =
            self.keep_f32.iter().find(|name| graph.nodes.iter().all(|node| node.name != **name))
        {
            return Err(invalid!("there is no layer '{name}' to keep in f32"));
        }
        let is_quantized = graph.nodes.iter().any(|node| matches!(node.kind, Kind::Dequantize(_)));
        let mut fidelity = None;
        if self.precision == Precision::Int8 && !is_quantized {
            // Calibration runs the float model, which must take the top of each range too.
            let mut sizes =
                self.shapes.iter().flat_map(|shape| &shape.sizes).chain(self.dims.values());
            let is_ranged = sizes.any(|range| range.start() < range.end());
            if is_ranged
                && let Err(refusal) = Model::from_vec(lower::lower_plainly(graph.clone().finish())?)
            {
                return Ok(Err(refusal));
            }
            let calibration = quantize::Calibration {
                samples: &*self.calibration,
                kept: &self.keep_f32,
                min_snr: self.min_snr,
                integer_ports: self.quantized_io,
                progress,
            };
            fidelity = Some(quantize::calibrate(&mut graph, &calibration)?);
        } else {
            quantize::to_integers(&mut graph, &self.keep_f32)?;
        }
        if self.quantized_io {
            quantize::quantize_ports(&mut graph)?;
        }
        passes::mix_first(&mut graph)?;
        passes::fuse(&mut graph)?;
        let options = weights::Options { precision: self.precision, kept: &self.keep_f32 };
        weights::compact(&mut graph, &options)?;
        if self.precision == Precision::F16 {
            passes::to_half(&mut graph, &self.keep_f32)?;
        }
        let fixed_inputs = graph.about.fixed_inputs.clone();
        let (lowered, growth) = lower::lower(graph.finish(), self.chains, self.winograd_growth)?;
        let model = store(lowered, &inputs)?;
        Ok(model.map(|model| Converted { model, fidelity, inputs, fixed_inputs, growth }))
    }

    /// The inputs that the source declares and that stay inputs, without converting it.
    pub fn inputs(&self) -> Result<Vec<SourceInput>> {
        let mut request = self.request();
        request.is_survey = true;
        self.import(&request)?;
        Ok(request.surveyed())
    }

    fn request(&self) -> Request {
        let mut request = Request::default();
        request.dims.clone_from(&self.dims);
        request.constants.clone_from(&self.constants);
        request.carries.clone_from(&self.carries);
        request.blobs.clone_from(&self.outputs);
        request.examples.clone_from(&self.examples);
        request.signature.clone_from(&self.signature);
        self.limits.iter().for_each(|(blob, most)| request.limits.add(blob.as_deref(), *most));
        request
    }

    fn import(&self, request: &Request) -> Result<Builder> {
        source::import(&self.source, &self.parameters, request)
    }
}

/// A model, or the verifier's reason to refuse it.
type Verified = Result<Model<'static>, dunnock_runtime::Error>;
/// Puts a lowered model's bytes somewhere.
type Store<'a> = dyn Fn(Lowered, &Inputs) -> Result<Verified> + 'a;

/// Writes a model to `path`, unless the verifier refuses it.
fn stream(lowered: Lowered, path: &Path, inputs: &Inputs) -> Result<Verified> {
    let mut draft = Draft::create(path, inputs).map_err(Error::io(path))?;
    let file = draft.file().map_err(Error::io(path))?;
    let length = lowered.write(file, path)?;
    let mapping = file.set_len(length).and_then(|()| source::part(file, 0, length));
    let bytes = mapping.map_err(Error::io(path))?;
    let model = match bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) {
        true => Model::owning(bytes),
        false => Model::from_vec(bytes.into()),
    };
    if model.is_ok() {
        draft.commit().map_err(Error::io(path))?;
    }
    Ok(model)
}
