//! Runs the commands in `docs/tutorial.md`, and compares their output with the text.
//!
//! - A `toml` block is saved under the file name in its first line, which is a comment.
//! - In a `console` block, a line that starts with `$ ` is a command. The lines after it are its
//!   standard output, compared word by word.
//! - `~12.5` matches any number. `...` matches any words, or any lines if it is alone on a line.
//! - `seedsort run` continues in the background until a `^C` line, which its output follows.
//! - `seedsort control status` is repeated until its output matches.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::Signal;

use crate::support::TestWorkspace;
use crate::support::daemon::{Process, wait_until};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const WILDCARD: &str = "...";
const INTERRUPT: &str = "^C";
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

enum Step<'a> {
    WriteFile { name: &'a str, contents: &'a str },
    Run { command: &'a str, expected_lines: Vec<&'a str> },
}

fn parse_steps(markdown: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for block in markdown.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        if language == "toml" {
            let name = body.lines().next().unwrap().strip_prefix("# ").unwrap();
            steps.push(Step::WriteFile { name, contents: body });
            continue;
        }
        assert_eq!(language, "console", "this block would not be tested:\n{body}");
        for line in body.lines() {
            if let Some(command) = line.strip_prefix("$ ").or((line == INTERRUPT).then_some(line)) {
                steps.push(Step::Run { command, expected_lines: Vec::new() });
            } else if let Some(Step::Run { expected_lines, .. }) = steps.last_mut() {
                expected_lines.push(line);
            } else {
                panic!("{line:?} follows no command");
            }
        }
    }
    steps
}

/// Compares lines or words with `matches_item`. `WILDCARD` matches any number of them.
fn matches_sequence(
    patterns: &[&str],
    items: &[&str],
    matches_item: fn(&str, &str) -> bool,
) -> bool {
    match patterns {
        [] => items.is_empty(),
        [WILDCARD, rest @ ..] => {
            (0..=items.len()).any(|count| matches_sequence(rest, &items[count..], matches_item))
        }
        [pattern, rest @ ..] => {
            items.first().is_some_and(|item| matches_item(pattern, item))
                && matches_sequence(rest, &items[1..], matches_item)
        }
    }
}

fn matches_word(pattern: &str, word: &str) -> bool {
    let Some(example) = pattern.strip_prefix('~') else { return pattern == word };
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    word.starts_with(is_numeric)
        && word.trim_start_matches(is_numeric) == example.trim_start_matches(is_numeric)
}

fn matches_line(pattern: &str, line: &str) -> bool {
    let [patterns, words] = [pattern, line].map(|text| Vec::from_iter(text.split_whitespace()));
    matches_sequence(&patterns, &words, matches_word)
}

fn matches_output(expected_lines: &[&str], output: &str) -> bool {
    matches_sequence(expected_lines, &Vec::from_iter(output.lines()), matches_line)
}

struct CommandOutput {
    is_success: bool,
    stdout: String,
    stderr: String,
}

impl CommandOutput {
    fn matches(&self, expected_lines: &[&str]) -> bool {
        self.is_success && matches_output(expected_lines, &self.stdout)
    }
}

/// A shell in a temporary directory, with `seedsort` on its path.
struct Shell {
    workspace: TestWorkspace,
    daemon: Option<Process>,
}

impl Shell {
    fn new() -> Self {
        let workspace = TestWorkspace::new();
        fs::create_dir(workspace.path("bin")).unwrap();
        workspace.create_symlink("bin/seedsort", Path::new(env!("CARGO_BIN_EXE_seedsort")));
        Self { workspace, daemon: None }
    }

    fn build_command(&self, command_line: &str) -> Command {
        let bin_directory = self.workspace.path("bin");
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("exec {command_line}")).current_dir(self.workspace.path(""));
        command.env("PATH", format!("{}:{}", bin_directory.display(), env::var("PATH").unwrap()));
        // The tutorial's port may be in use.
        command.env("SEEDSORT_WEB__LISTEN", "127.0.0.1:0");
        command
    }

    fn run_command(&self, command_line: &str) -> CommandOutput {
        let output = self.build_command(command_line).output().unwrap();
        CommandOutput {
            is_success: output.status.success(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Returns the first output that matches, or the last one after `STATUS_TIMEOUT`.
    fn repeat_command(&self, command_line: &str, expected_lines: &[&str]) -> CommandOutput {
        let deadline = Instant::now() + STATUS_TIMEOUT;
        loop {
            let output = self.run_command(command_line);
            if output.matches(expected_lines) || Instant::now() > deadline {
                return output;
            }
            thread::sleep(STATUS_INTERVAL);
        }
    }

    fn start_daemon(&mut self, command_line: &str) {
        let create_file = |name| fs::File::create(self.workspace.path(name)).unwrap();
        let mut command = self.build_command(command_line);
        command.stdout(create_file("daemon.out")).stderr(create_file("daemon.log"));
        self.daemon = Some(Process(command.spawn().unwrap()));
    }

    fn interrupt_daemon(&mut self) -> CommandOutput {
        let mut daemon = self.daemon.take().unwrap();
        daemon.send_signal(Signal::INT);
        wait_until("the daemon to exit", || daemon.0.try_wait().unwrap().is_some());
        CommandOutput {
            is_success: daemon.0.wait().unwrap().success(),
            stdout: self.workspace.read("daemon.out"),
            stderr: self.workspace.read("daemon.log"),
        }
    }

    fn assert_output(&mut self, command: &str, expected_lines: &[&str]) {
        let output = match command {
            INTERRUPT => self.interrupt_daemon(),
            "seedsort control status" => self.repeat_command(command, expected_lines),
            _ => self.run_command(command),
        };
        assert!(
            output.matches(expected_lines),
            "{command}\n--- expected\n{}\n--- stdout\n{}--- stderr\n{}--- daemon log\n{}",
            expected_lines.join("\n"),
            output.stdout,
            output.stderr,
            fs::read_to_string(self.workspace.path("daemon.log")).unwrap_or_default(),
        );
    }
}

#[test]
fn every_command_prints_the_documented_output() {
    let mut shell = Shell::new();
    for step in parse_steps(TUTORIAL) {
        match step {
            Step::WriteFile { name, contents } => shell.workspace.write(name, contents),
            Step::Run { command, expected_lines } if command.starts_with("seedsort run ") => {
                assert!(expected_lines.is_empty(), "the daemon's output belongs after {INTERRUPT}");
                shell.start_daemon(command);
            }
            Step::Run { command, expected_lines } => shell.assert_output(command, &expected_lines),
        }
    }
    assert!(shell.workspace.read("lot-1.html").contains("lot-1"));
}

#[test]
fn only_explicit_wildcards_match_different_output() {
    let output = "state  stopped\nrejected 20 15.5%\nengine rten\n";
    assert!(matches_output(&["state stopped", "rejected ~7 ~1.0%", "engine ..."], output));
    assert!(matches_output(&["...", "rejected 20 ...", "..."], output));
    for expected_lines in [
        ["state execute", "..."],
        ["state ~1", "..."],
        ["...", "rejected 20 15.5%"],
        ["state stopped", "engine rten"],
    ] {
        assert!(!matches_output(&expected_lines, output), "{expected_lines:?}");
    }
    assert!(!matches_word("~15.5%", "15.5"));
}
