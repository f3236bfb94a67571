//! Tables of synthetic spectra whose classes differ only in bands that the test specifies.

use std::f64::consts::TAU;

use seedsort_core::units::to_f64;

use super::{Row, TestWorkspace, join_columns};

pub const CLASSES: [&str; 3] = ["sound", "mouldy", "broken"];

/// A header and rows of cells: `class`, `oil`, and bands every 10 nm from 950.
#[derive(Clone)]
pub struct SyntheticTable(pub Vec<Vec<String>>);

pub fn get_wavelength_nm(band: usize) -> f64 {
    950.0 + 10.0 * to_f64(band)
}

impl SyntheticTable {
    /// Raises each of `informative_bands` in one class by `shift` standard deviations of the noise.
    /// `oil` is a linear function of the sum of those bands.
    pub fn new(
        row_count: usize,
        band_count: usize,
        class_count: usize,
        informative_bands: &[usize],
        shift: f64,
    ) -> Self {
        let mut rng = fastrand::Rng::with_seed(row_count as u64);
        let mut sample_normal = || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let header = ["class".into(), "oil".into()]
            .into_iter()
            .chain((0..band_count).map(|band| get_wavelength_nm(band).to_string()));
        let mut table = vec![header.collect::<Vec<_>>()];
        for row in 0..row_count {
            let mut noise: Vec<_> = (0..band_count).map(|_| sample_normal()).collect();
            for (index, &band) in informative_bands.iter().enumerate() {
                noise[band] += shift * f64::from(index % class_count == row % class_count);
            }
            let oil = 5.0
                + 0.2 * informative_bands.iter().map(|&band| noise[band]).sum::<f64>()
                + 0.02 * sample_normal();
            let values = noise.iter().zip(0..).map(|(noise, band)| {
                format!("{:.5}", 0.5 + 0.1 * (to_f64(band) / 5.0).sin() + 0.01 * noise)
            });
            table.push(
                [CLASSES[row % class_count].into(), format!("{oil:.4}")]
                    .into_iter()
                    .chain(values)
                    .collect(),
            );
        }
        Self(table)
    }

    /// Creates three well-separated classes.
    pub fn new_separable() -> Self {
        Self::new(90, 24, 3, &[3, 11, 19], 6.0)
    }

    pub fn to_text(&self, separator: &str) -> String {
        self.0.iter().map(|row| row.join(separator) + "\n").collect()
    }

    /// Creates a workspace with this table as `t.csv`.
    pub fn to_workspace(&self) -> TestWorkspace {
        let workspace = TestWorkspace::new();
        workspace.write("t.csv", self.to_text(","));
        workspace
    }

    /// Applies `transform(row, column, cell)` to every cell. The header is row 0.
    pub fn map_cells(&self, transform: impl Fn(usize, usize, &str) -> String) -> Self {
        let row = |(row, cells): (usize, &Vec<String>)| {
            cells.iter().enumerate().map(|(column, cell)| transform(row, column, cell)).collect()
        };
        Self(self.0.iter().enumerate().map(row).collect())
    }

    pub fn with_cell(&self, row: usize, column: usize, text: &str) -> Self {
        self.map_cells(|r, c, cell| if (r, c) == (row, column) { text } else { cell }.into())
    }
}

impl TestWorkspace {
    /// Builds arguments that train from `t.csv` into `r`, with LDA and no preprocessing or band
    /// selection unless `options` specify otherwise.
    pub fn build_train_arguments(options: &str) -> String {
        let defaults = [
            ("--label", "class"),
            ("--preprocess", "none"),
            ("--select", "none"),
            ("--model", "lda:0"),
            ("--out", "r"),
        ];
        let defaults = defaults.iter().filter(|(option, _)| !options.contains(option));
        let table = if options.starts_with(char::is_alphabetic) { "" } else { "t.csv" };
        format!(
            "train {table} {options} --overwrite {}",
            defaults.map(|(option, value)| format!("{option} {value} ")).collect::<String>()
        )
    }

    pub fn train(&self, options: &str) -> serde_json::Value {
        self.run_json(&Self::build_train_arguments(options))
    }

    /// Simulates `captures_per_class` captures each of sound and bad seed under `directory`, using
    /// `line.toml`.
    pub fn simulate_class_captures(&self, directory: &str, captures_per_class: u64, seconds: f64) {
        let first_seed = directory.bytes().map(u64::from).sum::<u64>() * 100;
        for (seed, (class, bad_fraction)) in (first_seed..first_seed + 2 * captures_per_class)
            .zip([("sound", 0), ("bad", 1)].into_iter().cycle())
        {
            self.run_json(&format!("simulate {directory}/{class}/{seed} --config line.toml --seconds {seconds} --seed {seed} --bad-share {bad_fraction}"));
        }
    }

    /// Simulates a mixed capture, and asserts that `replay` and `predict` agree on every kernel.
    pub fn assert_replay_matches_predict(&self, recipe: &str, options: &str) -> Vec<Row> {
        self.run_json(
            "simulate mixed/sound --config line.toml --seconds 0.6 --seed 77 --bad-share 0.4",
        );
        self.run_json(&format!("replay mixed/sound --recipe {recipe} --kernels k.csv {options}"));
        self.run_json(&format!("predict {recipe} mixed --out p.csv {options}"));
        std::fs::remove_dir_all(self.path("mixed")).unwrap();
        let [replayed, predicted] = ["k.csv", "p.csv"].map(|name| self.read_table(name));
        let compared_columns = "kernel pixels class score fate reason";
        assert!(replayed.len() > 20);
        assert_eq!(
            join_columns(&replayed, compared_columns),
            join_columns(&predicted, compared_columns)
        );
        replayed
    }

    pub fn read_recipe(&self, directory: &str) -> serde_json::Value {
        toml::from_str(&self.read(&format!("{directory}/recipe.toml"))).unwrap()
    }
}
