//! `dunnock bench`.

use std::time::{Duration, Instant};

use dunnock::{DataType, Observer, Session, Step};
use serde_json::{Value, json};

use crate::arguments::Bench;
use crate::array::Array;
use crate::failure::{About, Result};
use crate::input::{self, Input};
use crate::{load, terminal};

/// Adds up the time in each step, by its first layer.
struct Profile {
    started: Instant,
    totals: Vec<Duration>,
}

impl Observer for Profile {
    fn before(&mut self, _: &Step) {
        self.started = Instant::now();
    }

    fn after(&mut self, step: &Step) {
        self.totals[step.layers().start] += self.started.elapsed();
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn bench(Bench { job, runs, warmup, profile: is_profiled }: &Bench) -> Result<String> {
    let inputs = Input::read_all(&job.inputs)?;
    let started = Instant::now();
    let (mut session, origin) = load::session(job, 1, &inputs)?;
    let load_ms = milliseconds(started.elapsed());
    if let Some(name) = origin.fixed_inputs.first() {
        fail!(
            "{}: input '{name}' must be a constant, so the layers that read it are folded away, \
             and a time would leave them out",
            job.model.display()
        );
    }
    if inputs.is_empty() {
        fill_seeded(&mut session)?;
    } else {
        let arrays = input::prepare(session.model(), &inputs, &job.meaning)?;
        input::fill(&mut session, &arrays).about(&job.model)?;
    }

    let layers = session.steps().last().map_or(0, |step| step.layers().end);
    let mut profile = Profile { started, totals: vec![Duration::ZERO; layers] };
    let mut times = Vec::new();
    let count = (*warmup as usize).saturating_add(*runs as usize);
    for index in terminal::progress("timing", Some(count)).wrap_iter(0..count) {
        let started = Instant::now();
        if *is_profiled && index >= *warmup as usize {
            session.run_observed(&mut profile)
        } else {
            session.run()
        }
        .about(&job.model)?;
        times.push(milliseconds(started.elapsed()));
    }
    let first_run_ms = times.first().copied();
    let mut timed = times.split_off(*warmup as usize);
    timed.sort_by(f64::total_cmp);
    let percentile = |share: f64| {
        timed.get(((timed.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
    };
    let figures = [
        ("load_ms", "load", Some(load_ms)),
        ("first_run_ms", "first run", first_run_ms),
        ("min_ms", "fastest", percentile(0.0)),
        ("median_ms", "median", percentile(0.5)),
        ("p99_ms", "99th percentile", percentile(0.99)),
    ];
    let steps = session.steps().filter(|_| *is_profiled).map(|step| {
        let ms = milliseconds(profile.totals[step.layers().start]) / f64::from(*runs);
        (step, ms, step.flops() as f64 / ms / 1e6)
    });

    if job.json {
        let mut report = json!({ "backend": session.backend().to_string(), "core": session.core().name(), "threads": session.threads(), "runs": runs });
        figures.into_iter().for_each(|(key, _, value)| report[key] = json!(value));
        if *is_profiled {
            let entry = |(step, ms, gflops): (Step, f64, f64)| json!({ "name": step.name(), "kernel": step.kernel().to_string(), "ms": ms, "gflops": gflops });
            report["profile"] = steps.map(entry).collect::<Value>();
        }
        return Ok(format!("{report}\n"));
    }
    let row = |(step, ms, gflops): (Step, f64, f64)| {
        let shape = step.output().map(|(_, shape)| shape.to_string()).unwrap_or_default();
        [
            format!("{ms:.3}"),
            format!("{gflops:.1}"),
            shape,
            step.name().to_owned(),
            step.kernel().to_string(),
        ]
    };
    let mut text = if *is_profiled {
        terminal::table([">ms", ">GFLOP/s", "output", "layer", "kernel"], steps.map(row)) + "\n"
    } else {
        String::new()
    };
    let settings = [
        ("backend", session.backend().to_string()),
        ("core", session.core().name().to_owned()),
        ("threads", session.threads().to_string()),
    ];
    text.extend(settings.map(|(name, value)| format!("{name:<16}{value}\n")));
    text.extend(
        figures
            .into_iter()
            .filter_map(|(_, name, value)| Some(format!("{name:<16}{:.3} ms\n", value?))),
    );
    Ok(text)
}

/// Fills floats and bytes with the same noise every time. Wider integers are indices, and get zeros.
fn fill_seeded(session: &mut Session) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for (index, port) in session.model().clone().inputs().enumerate() {
        let (low, high) = match port.data_type() {
            DataType::F32 | DataType::F16 => (-1.0, 1.0),
            DataType::I8 => (-128.0, 127.0),
            DataType::U8 => (0.0, 255.0),
            _ => (0.0, 0.0),
        };
        let noise = (0..port.max_shape().elements()).map(|_| low + (high - low) * random.f64());
        session
            .input_bytes_mut(index)?
            .copy_from_slice(&Array::from_numbers(port.data_type(), Vec::new(), noise).bytes);
    }
    Ok(())
}
