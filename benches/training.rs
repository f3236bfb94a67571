//! Compares each method with scikit-learn or PyTorch, on one thread, on a small and a large table.
//!
//! Both sides fit, and then classify a quarter as many held-out rows. `.ci/full` sets `PEER_PYTHON`
//! and `PEER_TORCH`. Arguments select methods by name.

use std::error::Error;
use std::f64::consts::TAU;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use ndarray::{Array1, Array2, Axis, s};
use seedsort_core::units::to_f64;
use seedsort_training::method_spec::{MethodKind, MethodSpec};
use seedsort_training::models::Learner;
use seedsort_training::select::Selector;
use seedsort_training::{FitOptions, TrainingSet};
use serde_json::Value;

/// The same allocator as in the `seedsort` executable.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type BoxedResult<T> = Result<T, Box<dyn Error>>;

struct Workload {
    train_row_count: usize,
    band_count: usize,
    class_count: usize,
    network_epoch_count: usize,
}

struct Measurement {
    seconds: f64,
    accuracy: f64,
}

const WORKLOADS: [Workload; 2] = [
    Workload { train_row_count: 320, band_count: 100, class_count: 3, network_epoch_count: 8 },
    Workload { train_row_count: 8_000, band_count: 224, class_count: 5, network_epoch_count: 1 },
];
const CLASSICAL_METHODS: &str = "lda pls-da logistic naive-bayes svm knn elm decision-tree random-forest boosted-trees spa cars ga";
const NETWORK_METHODS: &str = "bpnn cnn-atm basic1dcnn stacked1dcnn";
const SELECTED_BAND_COUNT: usize = 20;
/// A method fails if its accuracy is below the reference's by more than this.
const ACCURACY_MARGIN: f64 = 0.1;

struct Table {
    x: Array2<f64>,
    y: Array2<f64>,
    labels: Vec<usize>,
    train_row_count: usize,
}

impl Table {
    /// Generates standardised spectra from noise and 12 overlapping peaks with per-class heights.
    fn new(train_row_count: usize, band_count: usize, class_count: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sample_normal = || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let peaks = Array2::from_shape_fn((12, band_count), |(peak, band)| {
            (-(to_f64(band) / to_f64(band_count) * 11.0 - to_f64(peak)).powi(2)).exp()
        });
        let shifts = Array2::from_shape_simple_fn((class_count, 12), || 0.8 * sample_normal());
        let labels: Vec<_> =
            (0..train_row_count + train_row_count / 4).map(|row| row % class_count).collect();
        let heights = Array2::from_shape_fn((labels.len(), 12), |(row, peak)| {
            shifts[[labels[row], peak]] + sample_normal()
        });
        let x = heights.dot(&peaks).mapv(|value| value + 0.1 * sample_normal());
        let x = (&x - x.mean_axis(Axis(0)).expect("there are rows")) / x.std_axis(Axis(0), 0.0);
        let y = Array2::from_shape_fn((train_row_count, class_count), |(row, class)| {
            f64::from(labels[row] == class)
        });
        Self { x, y, labels, train_row_count }
    }

    fn save(&self, path: &Path) -> BoxedResult<()> {
        let row = |(values, label): (ndarray::ArrayView1<'_, f64>, _)| {
            format!(
                "{label}{}\n",
                values.iter().map(|value| format!(",{value}")).collect::<String>()
            )
        };
        Ok(fs::write(
            path,
            self.x.rows().into_iter().zip(&self.labels).map(row).collect::<String>(),
        )?)
    }

    fn build_training_set<'a>(&'a self, x: &'a Array2<f64>) -> TrainingSet<'a> {
        TrainingSet {
            x: x.slice(s![..self.train_row_count, ..]),
            y: self.y.view(),
            labels: &self.labels[..self.train_row_count],
        }
    }

    fn compute_accuracy(&self, model: MethodSpec<Learner>, x: &Array2<f64>) -> BoxedResult<f64> {
        let (predictions, _) = model
            .fit(self.build_training_set(x), FitOptions::default())?
            .predict(x.slice(s![self.train_row_count.., ..]))?;
        let rows = predictions.rows().into_iter().zip(&self.labels[self.train_row_count..]);
        let correct: Array1<f64> = rows
            .map(|(row, &label)| f64::from(row.iter().all(|&other| other <= row[label])))
            .collect();
        Ok(correct.mean().unwrap_or(0.0))
    }

    /// Returns the minimum time in seconds and the accuracy, which for a selector is that of LDA.
    fn time_method(&self, name: &str) -> BoxedResult<Measurement> {
        let Ok(selector) = name.parse::<MethodSpec<Selector>>() else {
            let (seconds, accuracy) =
                measure_min_time(|| self.compute_accuracy(name.parse()?, &self.x))?;
            return Ok(Measurement { seconds, accuracy });
        };
        let (seconds, selection) = measure_min_time(|| {
            Ok(selector.kind.select_bands(
                self.build_training_set(&self.x),
                SELECTED_BAND_COUNT,
                FitOptions::default(),
            )?)
        })?;
        let selected_features =
            self.x.select(Axis(1), &selection.bands).as_standard_layout().into_owned();
        let accuracy = self.compute_accuracy(Learner::Lda.to_spec(), &selected_features)?;
        Ok(Measurement { seconds, accuracy })
    }
}

fn measure_min_time<T>(task: impl Fn() -> BoxedResult<T>) -> BoxedResult<(f64, T)> {
    let start = Instant::now();
    let mut min_seconds = f64::MAX;
    for run in 1.. {
        let run_start = Instant::now();
        let result = task()?;
        min_seconds = min_seconds.min(run_start.elapsed().as_secs_f64());
        if run == 25 || start.elapsed().as_secs_f64() > 1.5 {
            return Ok((min_seconds, result));
        }
    }
    unreachable!("the loop returns by run 25")
}

fn time_reference(
    python_variable: &str,
    script: &str,
    name: &str,
    table: &Table,
    directory: &Path,
) -> BoxedResult<Measurement> {
    let mut command =
        Command::new(env::var_os(python_variable).ok_or(format!("{python_variable} is not set"))?);
    command.arg("-B").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers").join(script));
    command
        .args([name, &table.train_row_count.to_string()])
        .current_dir(directory)
        .env("OMP_NUM_THREADS", "1")
        .env("OPENBLAS_NUM_THREADS", "1");
    // Settings that restrict OpenBLAS to an older processor would slow the reference unfairly.
    let output = command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE").output()?;
    let json: Value = serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
    Ok(Measurement {
        seconds: json["seconds"].as_f64().ok_or("the reference script printed no `seconds`")?,
        accuracy: json["accuracy"].as_f64().ok_or("the reference script printed no `accuracy`")?,
    })
}

fn main() -> BoxedResult<ExitCode> {
    let requested: Vec<_> =
        env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let directory = tempfile::tempdir()?;
    let mut failed = false;
    println!(
        "| Table | Method | Peer | seedsort | Speed-up | Accuracy: peer, seedsort | Target |\n|---|---|---|---|---|---|---|"
    );
    for Workload { train_row_count, band_count, class_count, network_epoch_count } in WORKLOADS {
        let table = Table::new(train_row_count, band_count, class_count);
        table.save(&directory.path().join("table.csv"))?;
        for (names, python_variable, script, min_speedup) in [
            (CLASSICAL_METHODS, "PEER_PYTHON", "time_sklearn.py", 2.0),
            (NETWORK_METHODS, "PEER_TORCH", "time_torch.py", 0.5),
        ] {
            for name in names
                .split(' ')
                .filter(|name| requested.is_empty() || requested.iter().any(|other| other == name))
            {
                let name = if names == NETWORK_METHODS {
                    format!("{name}:{network_epoch_count}")
                } else {
                    name.to_owned()
                };
                let reference =
                    time_reference(python_variable, script, &name, &table, directory.path())?;
                let measured = table.time_method(&name)?;
                let is_met = reference.seconds / measured.seconds >= min_speedup
                    && measured.accuracy >= reference.accuracy - ACCURACY_MARGIN;
                failed |= !is_met;
                println!(
                    "| {train_row_count} x {band_count} | {name} | {:.2} ms | {:.2} ms | {:.2} | {:.3}, {:.3} | {} |",
                    1e3 * reference.seconds,
                    1e3 * measured.seconds,
                    reference.seconds / measured.seconds,
                    reference.accuracy,
                    measured.accuracy,
                    if is_met { "met" } else { "MISSED" }
                );
            }
        }
    }
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
