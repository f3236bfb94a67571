//! Commands, flags and their possible values, as the help text lists them.

use super::snapshot::NameSet;
use crate::support::TestWorkspace;

/// Adds the names of the command `arguments` and of all its subcommands.
fn add_command(names: &mut NameSet, workspace: &TestWorkspace, arguments: &str) {
    // Unlike `--help`, `-h` lists the possible values on one line.
    let output = workspace.build_command(arguments).arg("-h").output().unwrap();
    assert!(output.status.success(), "{arguments} -h: {output:?}");
    let help_text = String::from_utf8(output.stdout).unwrap();
    let scope = format!("seedsort{arguments}");
    let mut section = "";
    let mut parameter = String::new();
    let mut positional_count = 0;
    for line in help_text.lines() {
        let Some(first_word) = line.split_whitespace().next() else { continue };
        // A description on a line of its own is indented by at least 8 spaces.
        let is_entry = !line.starts_with("        ");
        if !line.starts_with(' ') {
            section = line;
        } else if is_entry && section == "Commands:" && first_word != "help" {
            names.add(&scope, first_word);
            add_command(names, workspace, &format!("{arguments} {first_word}"));
        } else if is_entry && section == "Arguments:" {
            positional_count += 1;
            parameter = format!("argument {positional_count}");
            names.add(&scope, &parameter);
        } else if is_entry {
            for flag in line.split_whitespace().take_while(|word| word.starts_with('-')) {
                parameter = flag.trim_end_matches(',').to_owned();
                names.add(&scope, &parameter);
            }
        }
        if let Some((_, rest)) = line.split_once("[possible values: ") {
            for value in rest.split_once(']').unwrap().0.split(", ") {
                names.add(&scope, &format!("{parameter} = {value}"));
            }
        }
    }
}

#[test]
fn commands_flags_and_possible_values_are_unchanged() {
    let mut names = NameSet::default();
    add_command(&mut names, &TestWorkspace::new(), "");
    names.assert_contains_snapshot("command-line");
}
