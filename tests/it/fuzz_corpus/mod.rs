//! Runs each parser on its fuzz corpus: a seed input, and the regression inputs found by fuzzing.

mod targets;

use std::fs;
use std::path::Path;

#[test]
fn parsers_handle_corpus_inputs_and_mutations() {
    for (name, target) in targets::TARGETS {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz_corpus").join(name);
        for entry in fs::read_dir(directory).unwrap() {
            let (bytes, mut rng) =
                (fs::read(entry.unwrap().path()).unwrap(), fastrand::Rng::with_seed(0));
            target(&bytes);
            for _ in 0..200 {
                let (mut mutated, [source_index, target_index]) =
                    (bytes.clone(), [(); 2].map(|()| rng.usize(..bytes.len())));
                mutated[target_index] = if rng.bool() { bytes[source_index] } else { rng.u8(..) };
                target(&mutated);
            }
        }
    }
}
