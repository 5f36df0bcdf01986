//! The man pages and shell completions that packages carry.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::arguments::Arguments;
use crate::failure::{About, Result};

pub fn write(folder: &Path) -> Result<String> {
    std::fs::create_dir_all(folder).about(folder)?;
    clap_mangen::generate_to(Arguments::command(), folder).about(folder)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut Arguments::command(), "dunnock", folder)
            .about(folder)?;
    }
    Ok(String::new())
}
