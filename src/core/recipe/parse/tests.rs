use fastrand::Rng;

use super::*;
use crate::features::{FeatureExtractor, KernelData, ModelInputBuilder};
use crate::sorting::DecisionRule;

const REQUIRED_SECTIONS: &str = r#"
format = 1
name = "maize"
[segment]
wavelength_nm = 1000.0
threshold = 0.25
min_pixels = 20
erode_pixels = 1
[model]
file = "model.onnx"
output = "probabilities"
classes = ["good", "bad", "small"]
[decision]
reject = ["bad"]
threshold = 0.5
normal_reject_rate = [0.125, 0.25]
[spectrum]
wavelengths_nm = [1000.0, 1010.0, 1020.0]
"#;

/// Any subset of these can be appended to `REQUIRED_SECTIONS`. Every key with a default is given,
/// and every number is exact in `f32`, so serialization must reproduce the same TOML values.
const OPTIONAL_SECTIONS: [&str; 15] = [
    "[quality]\ngrade = 'marginal'\nreasons = ['kappa is 0.5']",
    "[training_data]\nrows = 2\nunknown_unit = true\nrow_hashes = ['0a', '1b']",
    "[scale]\npixel_mm = 0.5\nline_mm = 0.25",
    "[segment.slope]\nfrom_nm = 1000.0\nto_nm = 1020.0\nmin = 0.125",
    "[segment.belt]\nwavelengths_nm = [1010.0]\nreflectance = [0.125]\ndistance = 0.25",
    "[second_camera]\nseam_nm = 900.0\nsegment = { wavelength_nm = 600.0, threshold = 0.5, min_pixels = 9, erode_pixels = 0 }",
    "[[decision.grades]]\nclasses = ['small']\nthreshold = 0.75",
    "[cascade]\nrecipe = 'slow'\ndoubtful = [0.25, 0.75]",
    "[regions]\npixels = 4\nshare = 0.125",
    "[shape]\nmin = { length_mm = 2.0 }\nmax = { aspect = 0.5 }",
    "[texture]\nalone = false\ncomponents = [[1.0, 0.5, 0.25]]\nranges = [[0.0, 1.0]]",
    "[foreign]\nlimit = 4.0\nspreads = [0.5]\nresidual = 0.25\nmeans = [[1.0, 1.0, 1.0, 0.0]]\ncomponents = [[1.0, 0.0, 0.0, 0.0]]",
    "[[spectrum.steps]]\nop = 'savgol'\nwindow = 3\norder = 1\nderivative = 0",
    "[[spectrum.steps]]\nop = 'zscore'\nmean = [0.5, 0.5, 0.5]\nstd = [1.0, 2.0, 1.0]",
    "[[spectrum.steps]]\nop = 'pca'\nmean = [0.0, 0.0, 0.0]\ncomponents = [[1.0, 0.0, 0.5]]",
];

const BOUNDARY_VALUES: [&str; 12] = [
    "0",
    "-1",
    "1",
    "9223372036854775807",
    "1e308",
    "nan",
    "-inf",
    "[]",
    "[[]]",
    "[nan]",
    "''",
    "{}",
];

fn generate_text(rng: &mut Rng) -> String {
    let optional_sections = OPTIONAL_SECTIONS.into_iter().filter(|_| rng.bool());
    [REQUIRED_SECTIONS].into_iter().chain(optional_sections).collect::<Vec<_>>().join("\n")
}

/// Deletes, duplicates or truncates one line, or replaces its value.
fn mutate_text(rng: &mut Rng, text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let index = rng.usize(..lines.len());
    let line = lines.remove(index);
    match (rng.u8(..8), line.split_once('=')) {
        (0, _) => lines.extend([line.clone(), line]),
        (1, _) => {
            let prefix = line.chars().take(rng.usize(..=line.len()));
            lines.insert(index, prefix.chain([rng.char(..)]).collect());
        }
        (3.., Some((key, _))) => {
            lines.insert(index, format!("{key}= {}", rng.choice(BOUNDARY_VALUES).unwrap()));
        }
        _ => {}
    }
    lines.join("\n")
}

/// Builds and runs the stages that rely on the validation of `recipe`.
fn run_stages(recipe: &Recipe) -> Result<()> {
    let spectrum = vec![0.5; recipe.spectrum.wavelengths_nm.len()];
    recipe.segment.get_first_wavelength();
    DecisionRule::new(recipe).classify(&[0.25, 0.25, 0.5]);
    FeatureExtractor::new(recipe)?.extract_features(&spectrum, &mut Vec::new());
    let kernel_data = KernelData::synthesize(&spectrum, 4);
    ModelInputBuilder::new(recipe, false)?.append_rows(
        &kernel_data,
        &mut Vec::new(),
        &mut Vec::new(),
    );
    Ok(())
}

#[test]
fn serializing_a_parsed_recipe_reproduces_every_key_and_parses_again() {
    for seed in 0..40 {
        let text = generate_text(&mut Rng::with_seed(seed));
        let recipe =
            Recipe::from_text(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let serialized = toml::to_string(&recipe).unwrap();
        let mut expected: toml::Table = text.parse().unwrap();
        let spectrum = expected["spectrum"].as_table_mut().unwrap();
        spectrum.entry("steps").or_insert(toml::Value::Array(Vec::new()));
        assert_eq!(serialized.parse::<toml::Table>().unwrap(), expected, "seed {seed}");
        let reparsed = Recipe::from_text(&serialized).unwrap();
        assert_eq!(format!("{reparsed:?}"), format!("{recipe:?}"), "seed {seed}");
    }
}

#[test]
fn mutated_text_gives_a_located_error_or_a_usable_recipe_and_never_panics() {
    let mut valid_count = 0;
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let text = generate_text(&mut rng);
        let text = mutate_text(&mut rng, &text);
        let parse_and_run = || run_stages(&Recipe::parse(&text, Path::new("recipe.toml"))?);
        let result = std::panic::catch_unwind(parse_and_run);
        match result.unwrap_or_else(|_| panic!("seed {seed} panicked:\n{text}")) {
            Ok(()) => valid_count += 1,
            Err(error) => {
                assert!(error.to_string().starts_with("recipe.toml: "), "seed {seed}: {error}")
            }
        }
    }
    assert!((20..580).contains(&valid_count), "{valid_count} mutations were valid");
}

/// Random mutation rarely hits the few values that only validation guards against.
#[test]
fn no_key_panics_when_it_is_omitted_or_has_a_boundary_value() {
    for section in [""].into_iter().chain(OPTIONAL_SECTIONS) {
        let text = format!("{REQUIRED_SECTIONS}{section}");
        let lines: Vec<_> = text.lines().collect();
        let first_index = if section.is_empty() { 0 } else { REQUIRED_SECTIONS.lines().count() };
        for (index, line) in lines.iter().enumerate().skip(first_index) {
            let Some((key, _)) = line.split_once('=') else { continue };
            let assignments = BOUNDARY_VALUES.map(|value| format!("{key}= {value}"));
            for replacement in assignments.iter().map(String::as_str).chain([""]) {
                let mut lines = lines.clone();
                lines[index] = replacement;
                let text = lines.join("\n");
                let result = std::panic::catch_unwind(|| run_stages(&Recipe::from_text(&text)?));
                assert!(result.is_ok(), "this recipe caused a panic:\n{text}");
            }
        }
    }
}
