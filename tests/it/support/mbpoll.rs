//! `mbpoll`, an independent Modbus TCP client.

use std::path::PathBuf;
use std::process::{Command, Output};

use super::external_tools;

pub struct Mbpoll(PathBuf);

impl Mbpoll {
    pub fn find() -> Option<Self> {
        external_tools::get_tool_path("PEER_MBPOLL").map(Self)
    }

    /// Sends one request to `port`, with zero-based addresses and a timeout of 10 s.
    pub fn send_request(&self, port: u16, arguments: &str) -> Output {
        let arguments = format!("-1 -0 -o 10 -p {port} {arguments}");
        Command::new(&self.0).args(arguments.split(' ')).output().unwrap()
    }
}
