//! The command line. Results go to standard output; logs and progress go to standard error.

mod account;
mod background;
mod bench;
mod calibrate;
mod check;
mod command;
mod commission;
mod control;
mod control_action;
mod dataset_args;
mod demo;
mod entry;
mod enum_parser;
mod extract;
mod generate_docs;
mod global_options;
mod init;
mod inspect;
mod loading;
mod logging;
mod lots;
mod output;
mod predict;
mod progress;
mod quantize;
mod replay;
mod run;
mod signals;
mod simulate;
mod table_args;
mod train;
mod wavelength_range;

pub use entry::main;
use global_options::GlobalOptions;
