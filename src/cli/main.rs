//! The `dunnock` program.

#![forbid(unsafe_code)]

#[macro_use]
mod failure;

mod arguments;
mod array;
mod bench;
#[cfg(feature = "convert")]
mod calibration;
#[cfg(feature = "convert")]
mod convert;
mod draw;
mod input;
mod inspect;
mod legacy;
mod load;
#[cfg(feature = "manual")]
mod manual;
mod meaning;
mod memory;
mod npy;
mod paths;
mod picture;
mod report;
mod run;
mod svg;
mod terminal;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;
use dunnock_common::files::Inputs;
use failure::Result;

#[global_allocator]
static ALLOCATOR: dunnock_runtime::ExitingAllocator = dunnock_runtime::ExitingAllocator;

fn main() -> ExitCode {
    env_logger::init();
    let outcome = match legacy::Legacy::from_command_line() {
        Some(legacy) => legacy.run(),
        None => Inputs::during(|| execute(Arguments::parse())).0,
    };
    match outcome.and_then(|text| terminal::print(&text)) {
        Ok(_) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::error(&failure.0);
            ExitCode::FAILURE
        }
    }
}

/// Carries out a command, and returns what it prints.
fn execute(arguments: Arguments) -> Result<String> {
    match arguments.command {
        #[cfg(feature = "convert")]
        Command::Convert(arguments) => convert::convert(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        #[cfg(feature = "manual")]
        Command::Manual { folder } => manual::write(&folder),
    }
}
