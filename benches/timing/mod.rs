//! Measures the elapsed time and peak memory of commands.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use tempfile::NamedTempFile;

pub struct TimedRun {
    pub json: Value,
    pub seconds: f64,
    pub memory_mb: f64,
}

/// Runs `command` under GNU `time`, because a direct child's peak memory includes this process's.
pub fn time_command(command: &Command) -> TimedRun {
    let mut time = Command::new("time");
    let peak_memory_file = NamedTempFile::new().unwrap();
    time.args(["--format=%M", "--output"]).arg(peak_memory_file.path());
    time.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => time.env(name, value),
            None => time.env_remove(name),
        };
    }
    time.current_dir(command.get_current_dir().unwrap()).env("RUST_LOG", "error");
    let start = Instant::now();
    let output = time.stderr(Stdio::inherit()).output().unwrap();
    let seconds = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{command:?}");
    let peak_kib: f64 = fs::read_to_string(peak_memory_file).unwrap().trim().parse().unwrap();
    TimedRun {
        json: serde_json::from_slice(&output.stdout).unwrap(),
        seconds,
        memory_mb: peak_kib * 1024.0 / 1e6,
    }
}

/// Runs `candidates` in alternation, and returns each one's median run after one warm-up round.
pub fn run_interleaved<const N: usize>(
    round_count: usize,
    candidates: [&dyn Fn() -> TimedRun; N],
) -> [TimedRun; N] {
    let mut all_runs = candidates.map(|_| Vec::new());
    for _ in 0..=round_count {
        all_runs.iter_mut().zip(candidates).for_each(|(runs, run)| runs.push(run()));
    }
    all_runs.map(|mut runs| {
        runs[1..].sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        runs.swap_remove(1 + round_count / 2)
    })
}

/// Prints whether each benchmark target is met, and counts the misses.
#[derive(Default)]
pub struct Targets {
    missed_count: usize,
}

impl Targets {
    pub fn print_row(&mut self, cells: &str, is_met: bool) {
        println!("| {cells} | {} |", if is_met { "met" } else { "MISSED" });
        self.missed_count += usize::from(!is_met);
    }

    pub fn finish(self) {
        assert_eq!(self.missed_count, 0, "targets were missed");
    }
}
