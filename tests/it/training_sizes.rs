//! `train` on very small and very large tables. `TRAINING_SEEDS=17..18 cargo test any_size` repeats
//! one seed of the property test.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ndarray::{Array2, s};
use seedsort_core::limits::{MAX_BANDS, MIN_ROWS_PER_CLASS};
use seedsort_core::units::to_f64;
use seedsort_io::parallel::parallel_map;
use seedsort_training::method_spec::MethodSpec;
use seedsort_training::models::Learner;
use seedsort_training::select::Selector;
use seedsort_training::{FitOptions, TrainingSet};
use serde_json::Value;

use crate::support::spectra::SyntheticTable;
use crate::support::{TestWorkspace, external_tools, parse_json_output, to_number};

const CLASSIFIERS: &str = "lda lda:0 pls-da pls-da:256 logistic naive-bayes svm knn knn:1000 \
    elm:20 decision-tree random-forest:5 boosted-trees:3 lda,knn";
const NETWORKS: &str = "bpnn:1 cnn-atm:1 basic1dcnn:1 stacked1dcnn:1";
const REGRESSORS: &str = "pls pls:1 pls:256";
const SELECTORS: &str = "auto spa spa:1 spa:1024 cars cars:1 ga:1 ga:3";
const PREPROCESSING_CHAINS: &str = "auto snv msc detrend savgol savgol:255:12 derivative1 \
    derivative2 derivative1:3 derivative2:21 osc osc:256 zscore absorbance pca:1 pca:256 lda \
    pca,lda pca:1,snv lda,savgol pca:2,derivative2 snv,detrend,osc";
const SPLITS: &str = "folds stratified kennard-stone";

/// The shape of a generated table, with columns `class`, `value`, `lot` and the bands.
#[derive(Debug)]
struct TableShape {
    class_sizes: Vec<usize>,
    band_count: usize,
    group_count: usize,
    /// Width of the uniform noise. At 0, the rows of a class are identical.
    noise: f64,
}

impl TableShape {
    fn new_balanced(class_count: usize, rows_per_class: usize, band_count: usize) -> Self {
        let class_sizes = vec![rows_per_class; class_count];
        Self { class_sizes, band_count, group_count: 1, noise: 0.02 }
    }

    fn to_workspace(&self, rng: &mut Rng) -> TestWorkspace {
        let mut text = "class,value,lot".to_owned();
        for band in 0..self.band_count {
            text += &format!(",{:.2}", 950.0 + 750.0 * to_f64(band) / to_f64(self.band_count));
        }
        // Lots are random, contiguous, or all but the first hold one row each.
        let lot_layout = rng.usize(..3);
        let row_count: usize = self.class_sizes.iter().sum();
        let mut row = 0;
        for (class, &size) in self.class_sizes.iter().enumerate() {
            let mean: Vec<_> = (0..self.band_count).map(|_| 0.4 + 0.1 * rng.f64()).collect();
            for _ in 0..size {
                let lot = match lot_layout {
                    0 => rng.usize(..self.group_count),
                    1 => row * self.group_count / row_count,
                    _ => row.min(self.group_count - 1),
                };
                text += &format!("\nc{class},{:.3},lot{lot}", to_f64(class) + rng.f64());
                for mean in &mean {
                    text += &format!(",{:.4}", mean + self.noise * rng.f64());
                }
                row += 1;
            }
        }
        let workspace = TestWorkspace::new();
        workspace.write("t.csv", text);
        workspace
    }
}

fn choose_word<'a>(words: &'a str, rng: &mut Rng) -> &'a str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}

/// Returns a count of at least `min`, which is most often within 3 of it.
fn choose_count(min: usize, max_excess: usize, rng: &mut Rng) -> usize {
    let max_excess = rng.choice([0, 3, max_excess]).unwrap();
    min + rng.usize(..=max_excess)
}

/// Trains a random method on a random table. Returns whether a recipe was written, or else a
/// description of the failure if it was not a refusal with a remedy.
fn train_random_case(seed: u64) -> Result<bool, String> {
    let rng = &mut Rng::with_seed(seed);
    let is_regression = rng.usize(..3) == 0;
    let class_count = if is_regression { 1 } else { choose_count(2, 18, rng) };
    let max_excess_rows = 40 / class_count;
    let shape = TableShape {
        class_sizes: (0..class_count)
            .map(|_| choose_count(MIN_ROWS_PER_CLASS, max_excess_rows, rng))
            .collect(),
        band_count: choose_count(2, 40, rng),
        group_count: choose_count(1, 12, rng),
        noise: if rng.usize(..8) == 0 { 0.0 } else { 0.02 },
    };
    let (label_options, models) = if is_regression {
        ("--label value", REGRESSORS)
    } else if cfg!(feature = "networks") && rng.usize(..10) == 0 {
        ("--label class --keep c0", NETWORKS)
    } else {
        ("--label class --keep c0", CLASSIFIERS)
    };
    let mut choose_or_none = |words| if rng.bool() { choose_word(words, rng) } else { "none" };
    let preprocessing = choose_or_none(PREPROCESSING_CHAINS);
    let selector = choose_or_none(SELECTORS);
    let arguments = format!(
        "train t.csv --out r {label_options} --preprocess {preprocessing} --select {selector} \
         --model {} --split {} --seed {seed} {} {}",
        choose_word(models, rng),
        choose_word(SPLITS, rng),
        if rng.bool() { "--group lot" } else { "" },
        if rng.usize(..8) == 0 { "--camera fx17" } else { "" },
    );
    let workspace = shape.to_workspace(rng);
    let output = workspace.build_command(&arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    match output.status.code().filter(|_| !message.contains("panicked")) {
        Some(0) => Ok(true),
        Some(1) if message.contains("remedy: ") => Ok(false),
        _ => Err(format!("seed {seed}: {shape:?}: {arguments}: {message}")),
    }
}

#[test]
fn a_table_of_any_size_gives_a_recipe_or_a_refusal() {
    let range = env::var("TRAINING_SEEDS").unwrap_or("0..150".to_owned());
    let (first, end) = range.split_once("..").unwrap();
    let results = parallel_map(first.parse().unwrap()..end.parse().unwrap(), train_random_case);
    let failures: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let recipe_count = results.iter().filter(|result| **result == Ok(true)).count();
    println!("{recipe_count} recipes from {} tables", results.len());
    assert!(recipe_count >= results.len() * 2 / 3, "most tables must give a recipe");
}

#[test]
fn every_row_count_from_the_minimum_gives_a_recipe() {
    for row_count in MIN_ROWS_PER_CLASS..=20 {
        let workspace = SyntheticTable::new(row_count, 24, 2, &[3, 11], 9.0).to_workspace();
        assert_eq!(workspace.train("--label oil --model pls:2")["scored"], row_count);
        if row_count >= 2 * MIN_ROWS_PER_CLASS {
            assert_eq!(workspace.train("--preprocess snv --model lda:0.5")["scored"], row_count);
        }
    }
}

#[test]
fn the_few_rows_case_gives_a_recipe() {
    let Some(shared_directory) = external_tools::find_shared_directory() else { return };
    let workspace = TestWorkspace::new();
    workspace.write("t.csv", std::fs::read(shared_directory.join("cases/few-rows/t.csv")).unwrap());
    assert_eq!(workspace.train("--model lda --preprocess snv")["scored"], 16);
}

#[test]
fn many_classes_are_separated() {
    let workspace = TableShape::new_balanced(20, 5, 12).to_workspace(&mut Rng::with_seed(0));
    for model in ["svm:10:1", "random-forest:20", "boosted-trees:10"] {
        let training_result = workspace.train(&format!("--model {model} --keep c0"));
        assert!(to_number(&training_result["accuracy"]) > 0.8, "{model}: {training_result}");
    }
}

/// Bands of zeros carry no information, but make training use its algorithms for wide data.
#[test]
fn padding_with_bands_of_zeros_changes_neither_models_nor_selections() {
    let mut rng = Rng::with_seed(0);
    let labels: Vec<_> = (0..60).map(|row| row % 3).collect();
    let y = Array2::from_shape_fn((60, 3), |(row, class)| f64::from(labels[row] == class));
    let narrow_x = Array2::from_shape_fn((60, 12), |(row, band)| {
        rng.f64() + 0.5 * f64::from(labels[row] == band)
    });
    let mut wide_x = Array2::zeros((60, 1_100));
    wide_x.slice_mut(s![.., ..12]).assign(&narrow_x);
    let training_sets =
        [&narrow_x, &wide_x].map(|x| TrainingSet { x: x.view(), y: y.view(), labels: &labels });
    for model in ["lda:1e-8", "logistic:1"] {
        let spec: MethodSpec<Learner> = model.parse().unwrap();
        let [expected, actual] = training_sets.map(|training_set| {
            let model = spec.fit(training_set, FitOptions::default()).unwrap();
            model.predict(training_set.x).unwrap().0
        });
        assert!((actual - expected).iter().all(|error| error.abs() < 1e-3), "{model}");
    }
    for selector in [Selector::Spa, Selector::Cars] {
        let [expected, actual] = training_sets.map(|training_set| {
            let mut bands =
                selector.select_bands(training_set, 3, FitOptions::default()).unwrap().bands;
            bands.sort_unstable();
            bands
        });
        assert_eq!(actual, expected, "{selector:?}");
    }
}

/// Trains with `--time-limit 5` in 4 GB of address space, and asserts that it takes under 60 s.
fn train_within_limits(shape: &TableShape, options: &str) -> Value {
    let workspace = shape.to_workspace(&mut Rng::with_seed(0));
    let arguments = format!("train t.csv --label class --keep c0 --time-limit 5 --out r {options}");
    let start_time = Instant::now();
    // Memory use and the allocator's reserved address space grow with the core count.
    let output = Command::new("sh")
        .args(["-c", &format!("ulimit -v 4000000 && taskset -c 0,1 \"$0\" {arguments} --json")])
        .arg(env!("CARGO_BIN_EXE_seedsort"))
        .current_dir(workspace.path(""))
        .output()
        .unwrap();
    let duration = start_time.elapsed();
    assert!(duration < Duration::from_secs(60), "{options}: {duration:?}");
    parse_json_output(&output)
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn large_jobs_stay_within_time_and_memory_limits() {
    let many_classes = TableShape::new_balanced(200, 10, 50);
    for options in ["--model svm", "--model random-forest"] {
        assert_eq!(train_within_limits(&many_classes, options)["scored"], 2_000);
    }
    let many_bands = TableShape::new_balanced(2, 100, MAX_BANDS);
    for options in ["", "--model logistic --select ga", "--preprocess lda --select cars"] {
        assert_eq!(train_within_limits(&many_bands, options)["scored"], 200);
    }
    let many_rows = TableShape::new_balanced(2, 50_000, 50);
    let training_result = train_within_limits(&many_rows, "--model knn");
    assert_eq!(training_result["scored"], 12_500);
    assert!(training_result["notes"].to_string().contains("of the 100000 held-out rows"));
}
