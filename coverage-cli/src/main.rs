//! The `retry-coverage` command: input → dataset → analysis → view.

#![forbid(unsafe_code)]

mod analysis;
mod args;
mod command;
mod console;
mod dataset;
mod exit;
mod files;
mod gate;
mod inject;
mod input;
mod recording;
mod settings;
mod view;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let exit = args::Args::parse().run().unwrap_or_else(|error| {
        console::error(format_args!("{error:#}"));
        exit::Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}
