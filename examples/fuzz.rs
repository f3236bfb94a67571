//! Runs the parser that `FUZZ_TARGET` names under libFuzzer. `.ci/fuzz` builds and starts it.

#![no_main]

#[path = "../tests/it/fuzz_corpus/targets.rs"]
mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let requested = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = targets::TARGETS.into_iter().find(|(name, _)| *name == requested);
    target.expect("FUZZ_TARGET must name one of targets::TARGETS").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
