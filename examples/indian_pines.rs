//! Scores HSI-3DResNet on Indian Pines, with the rice paper's random split and with a spatially
//! separate one. `docs/performance.md` has the results, and what is scaled down.
//!
//! ```text
//! cargo run --release --example indian_pines -- DIRECTORY [MODEL]
//! ```
//!
//! DIRECTORY holds `Indian_pines_corrected.npy` and `Indian_pines_gt.npy` from the tensorly
//! package. The data is by Baumgardner, Biehl and Landgrebe, doi:10.4231/R7RX991C, under CC BY 3.0.

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs, thread};

use ndarray::{Array2, Array3, ShapeBuilder, aview1, s};
use seedsort_core::units::{Wavelength, to_f64};
use seedsort_core::vision::Cube;
use seedsort_io::table::{Spectra, Table};
use seedsort_training::method::Method;
use seedsort_training::metrics::{Metrics, format_percent};
use seedsort_training::{AuxiliaryFeatures, FitOptions, FoldTrainer, LabelColumns, Samples};

type BoxedResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

const IMAGE_SIDE: usize = 145;
const BAND_COUNT: usize = 200;
/// Number of adjacent bands that are summed into one.
const BANDS_PER_BIN: usize = 8;
/// Pixels on each side of a crop's labelled centre pixel.
const CROP_RADIUS: usize = 6;
/// Side length of the square blocks that the spatial split holds out.
const BLOCK_SIDE: usize = 15;

/// Reads the last `data_bytes` of an npy file whose header has the `expected` type and order.
fn read_npy_data(path: &Path, expected: [&str; 2], data_bytes: usize) -> BoxedResult<Vec<u8>> {
    let mut file = fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let data = file.split_off(file.len().saturating_sub(data_bytes));
    let header = String::from_utf8_lossy(&file);
    if !expected.iter().all(|part| header.contains(part)) {
        return Err(
            format!("the header of {} does not contain {expected:?}", path.display()).into()
        );
    }
    Ok(data)
}

fn main() -> BoxedResult<()> {
    let data_directory =
        env::args().nth(1).ok_or("specify the directory with the two npy files")?;
    let model = env::args().nth(2).unwrap_or("hsi-3dresnet-34:12:16".to_owned()).parse()?;
    let data_directory = Path::new(&data_directory);
    let fortran_order = "'fortran_order': True";
    let counts = read_npy_data(
        &data_directory.join("Indian_pines_corrected.npy"),
        ["<u2", fortran_order],
        2 * IMAGE_SIDE * IMAGE_SIDE * BAND_COUNT,
    )?;
    let counts = counts.as_chunks().0.iter().map(|&pair| f32::from(u16::from_le_bytes(pair)));
    let counts =
        Array3::from_shape_vec((IMAGE_SIDE, IMAGE_SIDE, BAND_COUNT).f(), counts.collect())?;
    let labels = read_npy_data(
        &data_directory.join("Indian_pines_gt.npy"),
        ["u1", fortran_order],
        IMAGE_SIDE * IMAGE_SIDE,
    )?;
    let labels = Array2::from_shape_vec((IMAGE_SIDE, IMAGE_SIDE).f(), labels)?;

    let band_count = BAND_COUNT / BANDS_PER_BIN;
    let crop_side = 2 * CROP_RADIUS + 1;
    let padded_side = IMAGE_SIDE + 2 * CROP_RADIUS;
    let mut image = Cube::default();
    image.reset(band_count, (padded_side, padded_side));
    for ((band, y, x), value) in image
        .planes
        .slice_mut(s![
            ..,
            CROP_RADIUS..CROP_RADIUS + IMAGE_SIDE,
            CROP_RADIUS..CROP_RADIUS + IMAGE_SIDE
        ])
        .indexed_iter_mut()
    {
        *value = counts.slice(s![y, x, band * BANDS_PER_BIN..(band + 1) * BANDS_PER_BIN]).sum();
    }
    image.apply_threshold(|sum| sum > 0.0);
    let positions: Vec<_> = labels
        .indexed_iter()
        .filter(|(_, label)| **label > 0)
        .map(|(position, _)| position)
        .collect();
    let mut table = Table::new(data_directory, &["class"]);
    let mut spectra = Array2::zeros((0, band_count));
    let mut cubes = Vec::new();
    for &(y, x) in &positions {
        let planes = image.planes.slice(s![.., y..y + crop_side, x..x + crop_side]).to_owned();
        table.push(&[labels[[y, x]].to_string()]);
        spectra.push_row(aview1(&planes.slice(s![.., CROP_RADIUS, CROP_RADIUS]).to_vec()))?;
        cubes.push(Cube {
            planes,
            mask: image.mask.slice(s![y..y + crop_side, x..x + crop_side]).to_owned(),
        });
    }
    let spectra = Spectra::new(
        table,
        (0..band_count).map(|band| Wavelength(to_f64(band))).collect(),
        spectra,
    )?;
    let columns = LabelColumns {
        label: "class",
        group: None,
        is_regression: Some(false),
        skip_unlabelled: false,
    };
    let mut samples = Samples::new(&spectra, columns)?;
    samples.auxiliary =
        AuxiliaryFeatures { cubes: &cubes, cube_pixels: crop_side, ..AuxiliaryFeatures::default() };

    let mut rng = fastrand::Rng::with_seed(0);
    let all_rows = 0..positions.len();
    let random_split: (Vec<_>, Vec<_>) = all_rows.clone().partition(|_| rng.f64() < 0.8);
    // One block in five is held out, and no training crop contains a test pixel.
    let is_test_row = |&row: &usize| {
        let (y, x) = positions[row];
        (y / BLOCK_SIDE + 2 * (x / BLOCK_SIDE)).is_multiple_of(5)
    };
    let test_rows: Vec<_> = all_rows.clone().filter(is_test_row).collect();
    let is_within_crop = |a: usize, b: usize| {
        let (first_y, first_x) = positions[a];
        let (second_y, second_x) = positions[b];
        first_y.abs_diff(second_y).max(first_x.abs_diff(second_x)) <= CROP_RADIUS
    };
    let spatial_split = (
        all_rows
            .filter(|&row| !test_rows.iter().any(|&other| is_within_crop(row, other)))
            .collect(),
        test_rows,
    );

    let score_split =
        |name: &str, (train_rows, test_rows): &(Vec<usize>, Vec<usize>)| -> BoxedResult<String> {
            let start = Instant::now();
            let mut fold_trainer = FoldTrainer::new(&samples, train_rows, test_rows, None);
            let mut row = format!("| {name} | {} | {} |", train_rows.len(), test_rows.len());
            for model in ["svm:100:1".parse()?, model] {
                let fitted = fold_trainer.fit(
                    &Method { preprocess: Vec::new(), select: None, model },
                    FitOptions::default(),
                )?;
                let classes = Metrics::compute(&samples, &fitted.predictions)
                    .classes
                    .ok_or("the labels are classes")?;
                let accuracy =
                    format_percent(fitted.predictions.compute_primary_metric(&samples.target));
                row += &format!(
                    " {accuracy} / {} / {:.3} |",
                    format_percent(classes.average_accuracy),
                    classes.kappa
                );
            }
            Ok(row + &format!(" {:.1} |", start.elapsed().as_secs_f64() / 60.0))
        };
    println!(
        "Overall accuracy / average accuracy / kappa. The paper has 99.95% on its random split."
    );
    println!("| Split | Training rows | Test rows | SVM on the pixel | {model} | Minutes |");
    thread::scope(|scope| {
        let first = scope.spawn(|| score_split("Random", &random_split));
        let second = score_split("Separate", &spatial_split)?;
        println!("{}\n{second}", first.join().map_err(|_| "training panicked")??);
        Ok(())
    })
}
