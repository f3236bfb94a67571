use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use seedsort_core::error::ErrorKind;
use tempfile::tempdir;

use super::*;

fn list_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn create_unpublished_file(path: &Path, contents: &str) -> AtomicFile {
    let (mut file, atomic_file) = AtomicFile::create(path, "--out", &[]).unwrap();
    file.write_all(contents.as_bytes()).unwrap();
    atomic_file
}

#[test]
fn a_file_changes_only_when_it_is_published() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("out.csv");
    fs::write(&path, "old").unwrap();
    drop(create_unpublished_file(&path, "abandoned"));
    assert_eq!(list_names(directory.path()), ["out.csv"]);
    let mut atomic_file = create_unpublished_file(&path, "new");
    assert_eq!(read(&path), "old");
    atomic_file.publish().unwrap();
    assert_eq!(read(&path), "new");
    assert_eq!(list_names(directory.path()), ["out.csv"]);
}

#[test]
fn an_input_is_not_replaced_even_through_a_link() {
    let directory = tempdir().unwrap();
    let input = directory.path().join("input.csv");
    let link = directory.path().join("link.csv");
    fs::write(&input, "").unwrap();
    symlink(&input, &link).unwrap();
    let error = AtomicFile::create(&link, "--out", &[input]).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
}

#[test]
fn rotation_continues_from_the_highest_number() {
    let directory = tempdir().unwrap();
    for name in ["log.csv", "log.9.csv", "log.10.csv", "log.50.txt"] {
        fs::write(directory.path().join(name), name).unwrap();
    }
    let mut atomic_file = create_unpublished_file(&directory.path().join("log.csv"), "new");
    atomic_file.enable_rotation();
    atomic_file.publish().unwrap();
    assert_eq!(read(directory.path().join("log.11.csv")), "log.csv");
    assert_eq!(read(directory.path().join("log.csv")), "new");
}

#[test]
fn replacement_follows_a_link_and_leaves_an_open_reader_the_old_contents() {
    let directory = tempdir().unwrap();
    let target = directory.path().join("target");
    let link = directory.path().join("link");
    fs::write(&target, "old").unwrap();
    symlink(&target, &link).unwrap();
    let mut reader = File::open(&target).unwrap();
    stage_file(&link, b"new").unwrap().publish().unwrap();
    assert!(link.is_symlink());
    assert_eq!(read(&target), "new");
    let mut previous_contents = String::new();
    reader.read_to_string(&mut previous_contents).unwrap();
    assert_eq!(previous_contents, "old");
}

#[test]
fn a_private_file_has_mode_0600_and_does_not_follow_a_link() {
    let directory = tempdir().unwrap();
    let target = directory.path().join("target");
    let path = directory.path().join("accounts.toml");
    fs::write(&target, "unrelated").unwrap();
    symlink(&target, &path).unwrap();
    replace_private_file(&path, b"hashes").unwrap();
    let metadata = path.symlink_metadata().unwrap();
    assert_eq!(metadata.mode() & 0o777, 0o600);
    assert_eq!(metadata.uid(), directory.path().metadata().unwrap().uid());
    assert_eq!(read(&path), "hashes");
    assert_eq!(read(&target), "unrelated");
}

#[test]
fn a_reserved_file_keeps_no_text_of_longer_contents() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("state.json");
    reserve_space(&path, 4_096);
    assert!(!path.exists());
    for json in ["[1, 2, 3, 4]", "[1, 2, 3]", "[]", "[1]"] {
        replace_reserved_file(&path, json.into(), 4_096).unwrap();
        assert_eq!(read(&path).trim_end(), json);
    }
    assert_eq!(list_names(directory.path()), ["state.json", "state.json.spare"]);
}

#[test]
fn a_directory_is_created_or_merged_only_when_it_is_published() {
    let parent = tempdir().unwrap();
    let path = parent.path().join("recipe");
    let stage_directory = |files: &[&str], contents: &str| {
        let directory = AtomicDirectory::create(&path).unwrap();
        for name in files {
            directory.write_file(name, contents).unwrap();
        }
        directory
    };
    drop(stage_directory(&["a"], "abandoned"));
    assert!(list_names(parent.path()).is_empty());
    stage_directory(&["a", "b"], "first").publish().unwrap();
    stage_directory(&["b", "c"], "second").publish().unwrap();
    assert_eq!(list_names(&path), ["a", "b", "c"]);
    assert_eq!(["a", "b"].map(|name| read(path.join(name))), ["first", "second"]);
    let error = AtomicDirectory::create_new(&path, "--out").err().unwrap();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
}
