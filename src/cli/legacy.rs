//! The command line of PaddlePaddle's old `inference` benchmark, and the lines that it prints.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;

use dunnock::{DataType, Model, Options, Session};

use crate::arguments::{Conversion, Meaning};
use crate::failure::{About, Result};
use crate::load;

const FLAGS: [&str; 4] = ["--merged_model", "--predict_config", "--predict_model", "--input_size"];
/// The timed runs, which follow an untimed one.
const RUNS: u32 = 20;

/// Times a model as PaddlePaddle's `inference` program does.
#[derive(Parser)]
#[command(name = "dunnock", rename_all = "snake_case", args_override_self = true)]
pub struct Legacy {
    /// A merged .paddle file, or a .dnk
    #[arg(long, value_name = "FILE", required_unless_present = "predict_config")]
    merged_model: Option<PathBuf>,
    /// An unmerged configuration
    #[arg(long, value_name = "FILE")]
    predict_config: Option<PathBuf>,
    /// Its folder of parameters; without one, they are random
    #[arg(long, value_name = "DIR")]
    predict_model: Option<PathBuf>,
    /// The number of values in one sample
    #[arg(long, value_name = "N")]
    input_size: usize,
}

impl Legacy {
    /// The old command, if that is what was typed. Like the old program, it ignores other flags.
    pub fn from_command_line() -> Option<Self> {
        let mut words = std::env::args_os().peekable();
        let mut known: Vec<OsString> = words.next().into_iter().collect();
        // A subcommand comes first, so it tells the two apart.
        words.peek().filter(|word| word.as_encoded_bytes().starts_with(b"-"))?;
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let (flag, value) =
                text.split_once('=').map_or((&*text, None), |(flag, value)| (flag, Some(value)));
            if FLAGS.contains(&flag) || flag == "--help" && known.len() > 1 {
                let separate = if value.is_none() { words.next() } else { None };
                known.extend([word].into_iter().chain(separate));
            }
        }
        (known.len() > 1).then(|| Self::parse_from(known))
    }

    pub fn run(&self) -> Result<String> {
        let mut lines = Stopwatch { started: Instant::now(), text: String::new() };
        let options = Options::new();
        lines.lap("init paddle", 1);
        let (path, model, step) = match (&self.merged_model, &self.predict_config) {
            (Some(path), _) => {
                let model = load::model(path, &Conversion::default(), &Meaning::default(), &[])?;
                (path, model, "create from merged model file")
            }
            (None, Some(path)) => {
                std::fs::read(path).about(path)?;
                lines.lap("read model config", 1);
                (path, unmerged(path, self.predict_model.as_deref())?, "load model parameter")
            }
            (None, None) => fail!("give --merged_model or --predict_config"),
        };
        let mut session = Session::new(&model, &options).about(path)?;
        lines.lap(step, 1);

        fill(&mut session, self.input_size).about(path)?;
        session.run().about(path)?;
        lines.started = Instant::now();
        (0..RUNS).try_for_each(|_| session.run()).about(path)?;
        lines.lap("forward time", RUNS);
        Ok(lines.text)
    }
}

#[cfg(feature = "convert")]
fn unmerged(path: &Path, parameters: Option<&Path>) -> Result<Model<'static>> {
    let converter = dunnock::convert::Converter::new(path);
    let converter = match parameters {
        Some(folder) => converter.parameters(folder),
        None => converter.random_parameters(),
    };
    Ok(converter.convert().about(path)?.model().clone())
}

#[cfg(not(feature = "convert"))]
fn unmerged(path: &Path, _: Option<&Path>) -> Result<Model<'static>> {
    fail!("{}: this program runs only .dnk files; convert it with the full one", path.display())
}

/// Gives the model one sample of `size` numbers from 0 to 1.
fn fill(session: &mut Session, size: usize) -> Result<()> {
    let model = session.model().clone();
    let mut inputs = model.inputs();
    let (Some(port), None) =
        (inputs.next().filter(|port| port.data_type() == DataType::F32), inputs.next())
    else {
        fail!("this command takes models with one float input; use `dunnock bench` for others");
    };
    let mut shape = port.max_shape().to_vec();
    shape
        .iter_mut()
        .zip(port.min_shape().iter())
        .take(1)
        .for_each(|(batch, &least)| *batch = least);
    let wanted: usize = shape.iter().product();
    if size != wanted {
        fail!("--input_size is {size}, but the model takes {wanted}: give --input_size {wanted}");
    }
    session.resize(&[&shape])?;
    let mut random = fastrand::Rng::with_seed(1);
    session.input_mut::<f32>(0)?.fill_with(|| random.f32());
    Ok(())
}

struct Stopwatch {
    started: Instant,
    text: String,
}

impl Stopwatch {
    /// Reports the mean time of `count` steps since the last lap, to six significant digits.
    fn lap(&mut self, step: &str, count: u32) {
        let ms = self.started.elapsed().as_secs_f64() * 1e3 / f64::from(count);
        let decimals = (5.0 - ms.log10().floor()).clamp(1.0, 9.0) as usize;
        let digits = format!("{ms:.decimals$}");
        self.text +=
            &format!("Time of {step} {} ms.\n", digits.trim_end_matches('0').trim_end_matches('.'));
        self.started = Instant::now();
    }
}
