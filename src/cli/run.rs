//! `dunnock run`.

use dunnock::Session;

use crate::arguments::Run;
use crate::array::Array;
use crate::failure::{About, Result};
use crate::input::{self, Content, Input};
use crate::report::Report;
use crate::{load, npy, terminal};

pub fn run(arguments: &Run) -> Result<String> {
    let (task, inputs) = (&arguments.task, Input::read_all(&arguments.task.inputs)?);
    let (session, outputs) = if arguments.stream {
        stream(arguments, &inputs)?
    } else {
        let mut session = load::session(task, &inputs)?;
        let outputs = call(&mut session, arguments, &inputs)?;
        (session, outputs)
    };
    if let Some(folder) = &arguments.output_dir {
        std::fs::create_dir_all(folder).about(folder)?;
        for (index, output) in outputs.iter().enumerate() {
            let path = folder.join(format!("output_{index}.npy"));
            npy::write(&path, output).about(&path)?;
        }
    }
    let report = Report::new(session.model(), &outputs, arguments)?;
    Ok(if task.json { report.json() } else { report.text() })
}

fn call(session: &mut Session, Run { task, .. }: &Run, inputs: &[Input]) -> Result<Vec<Array>> {
    let arrays = input::prepare(session.model(), inputs, &task.meaning)?;
    input::fill(session, &arrays).about(&task.model)?;
    session.run().about(&task.model)?;
    (0..session.model().outputs().len()).map(|index| Array::output(session, index)).collect()
}

/// Makes a call for each index of the inputs' first axis, and stacks the outputs.
fn stream(arguments: &Run, inputs: &[Input]) -> Result<(Session<'static>, Vec<Array>)> {
    let length = |input: &Input| {
        if let Content::Array(array) = &input.content { array.shape.first().copied() } else { None }
    };
    let Some(calls @ 1..) = inputs
        .first()
        .and_then(length)
        .filter(|&calls| inputs.iter().all(|input| length(input) == Some(calls)))
    else {
        fail!(
            "--stream needs .npy files that have the same number of calls, one or more, on axis 0"
        );
    };
    let at = |index: usize| -> Vec<Input> {
        let slice = |input: &Input| match &input.content {
            Content::Array(array) => Some(Input {
                path: input.path.clone(),
                content: Content::Array(array.slice(index)),
            }),
            Content::Picture(_) => None,
        };
        inputs.iter().filter_map(slice).collect()
    };
    let mut session = load::session(&arguments.task, &at(0))?;
    let mut stacked = call(&mut session, arguments, &at(0))?;
    for index in terminal::progress("running", Some(calls)).wrap_iter(1..calls) {
        for (all, output) in stacked.iter_mut().zip(call(&mut session, arguments, &at(index))?) {
            if all.shape != output.shape {
                fail!("an output changes shape from call to call, so --stream cannot stack it");
            }
            all.bytes.extend(output.bytes);
        }
    }
    stacked.iter_mut().for_each(|all| all.shape.insert(0, calls));
    Ok((session, stacked))
}
