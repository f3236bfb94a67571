//! `seedsort extract`: writes one table row per kernel, and images with the kernels numbered.

use std::fmt;
use std::path::PathBuf;

use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::recipe::DetectionConfig;
use seedsort_io::atomic_write::AtomicDirectory;
use seedsort_io::parallel::parallel_map;
use seedsort_io::recipe_file::load_detection_config;
use seedsort_io::table::{Spectra, Table, TableWriter, escape_formula, format_truncated_list};
use seedsort_training::extract;
use seedsort_training::extract::{
    ExtractedDataset, ExtractionOptions, InputCapture, JoinResult, LabelTable, Numbering,
    READING_ORDER_COLUMN, ReadingOrders, RowUnit,
};
use serde::Serialize;

use super::GlobalOptions;
use super::dataset_args::{DatasetArgs, extract_dataset};
use super::enum_parser::create_enum_parser;
use super::output::write_notes;
use super::wavelength_range::parse_range_nm;

/// Arguments of `seedsort extract`.
#[derive(clap::Args)]
pub struct ExtractArgs {
    /// ENVI headers, their data files, or capture directories
    #[arg(value_name = "CAPTURE", required = true)]
    captures: Vec<PathBuf>,
    /// Recipe whose [segment] section detects the kernels [default: Otsu's threshold]
    #[arg(long, value_name = "DIR")]
    recipe: Option<PathBuf>,
    /// Output table. For NAME.csv, the images are saved in the directory NAME.kernels
    #[arg(long, value_name = "spectra.csv")]
    out: PathBuf,
    /// Laboratory results, joined by capture and by kernel, reading_order, or lane and slot; or by
    /// a cube's file name
    #[arg(long, value_name = "lab.csv")]
    labels: Option<PathBuf>,
    /// The order in which --labels numbers the kernels [default: refuse ambiguous numbers]
    #[arg(long, value_name = "ORDER", requires = "labels", value_parser = create_enum_parser::<Numbering>())]
    numbering: Option<Numbering>,
    /// Learn the segmentation only from the bands in this range
    #[arg(long, value_name = "NM:NM", conflicts_with = "recipe")]
    range: Option<String>,
    #[command(flatten)]
    source: DatasetArgs,
}

#[derive(Serialize)]
struct ExtractionReport {
    captures: usize,
    rows: usize,
    kernels: usize,
    /// The number of rows that are not exactly one complete kernel.
    in_doubt: usize,
    bands: usize,
    pictures: Vec<PathBuf>,
    #[serde(flatten)]
    detection_config: Option<DetectionConfig>,
    labels: Option<LabelMatches>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct LabelMatches {
    matched: usize,
    results_without_kernel: Vec<String>,
    kernels_without_result: Vec<String>,
}

impl ExtractArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        if self.labels.is_some() && self.source.get_row_unit().is_some() {
            bail!(
                InvalidArgument,
                "--labels names whole kernels",
                "leave out --regions and --crops, or mark the defects in a mask"
            );
        }
        let capture_options = self.source.load_capture_options()?;
        let captures = InputCapture::from_paths(&self.captures, &capture_options)?;
        let has_only_cubes = captures.iter().all(|capture| capture.is_cube);
        let label_table = self
            .labels
            .as_deref()
            .filter(|_| !has_only_cubes)
            .map(|path| {
                let table_options = self.source.table_args.to_options();
                LabelTable::read(path, &table_options, captures.len(), self.numbering)
            })
            .transpose()?;
        let extraction_options = ExtractionOptions {
            detection_config: self.recipe.as_deref().map(load_detection_config).transpose()?,
            segmentation_range_nm: self.range.as_deref().map(parse_range_nm).transpose()?,
            // Laboratory results refer to complete kernels, not to patches.
            row_unit: self.source.get_row_unit().or(self.labels.as_ref().map(|_| RowUnit::Kernels)),
            ..ExtractionOptions::default()
        };
        let mut input_paths: Vec<_> =
            self.labels.iter().chain(&self.source.config).cloned().collect();
        for capture in &captures {
            input_paths.extend_from_slice(capture_options.open(capture)?.files());
        }
        // Fail before the slow extraction if `--out` cannot be written.
        TableWriter::create(&self.out, "--out", &input_paths)?;

        let ExtractedDataset { spectra, detection_config, patch_config, records, notes, .. } =
            extract_dataset(&self.captures[0], &captures, &capture_options, extraction_options)?;
        let detection_config = detection_config
            .map(|detection_config| DetectionConfig { regions: patch_config, ..detection_config });
        let reading_orders = ReadingOrders::new(&captures, &records);
        let join_result = match &self.labels {
            Some(path) if has_only_cubes => {
                let results = Table::read(path, &self.source.table_args.to_options())?;
                results.check_columns_decoded(0..results.columns.len())?;
                Some(extract::join_cube_labels(&results, &spectra.table)?)
            }
            _ => label_table
                .map(|label_table| label_table.join(&spectra.table, &reading_orders))
                .transpose()?,
        };
        if let Some((join_result, path)) = join_result
            .as_ref()
            .filter(|join_result| join_result.matched_count == 0)
            .zip(self.labels)
        {
            let cause = format!(
                "none of its rows names a kernel: {}",
                format_truncated_list(&join_result.results_without_kernel)
            );
            return Err(Error::new(
                ErrorKind::InvalidInput,
                cause,
                "name captures and kernels as the table does without --labels",
            )
            .at(path));
        }
        let mut table = TableWriter::create(&self.out, "--out", &input_paths)?;
        write_spectra(&mut table, &spectra, join_result.as_ref(), &reading_orders)?;
        let image_directory = extract::get_sidecar_directory(&self.out);
        let mut image_paths = Vec::new();
        if let Some(detection_config) =
            detection_config.as_ref().filter(|_| self.out.is_file() || !self.out.exists())
        {
            let directory = AtomicDirectory::create(&image_directory)?;
            let draw_images = |(capture, records): (_, &Vec<_>)| {
                extract::write_annotated_images(
                    capture,
                    &capture_options,
                    detection_config,
                    records,
                    &reading_orders,
                    &directory,
                )
            };
            let scans = captures.iter().zip(&records).filter(|(capture, _)| !capture.is_cube);
            for names in parallel_map(scans, draw_images) {
                image_paths.extend(names?.into_iter().map(|name| image_directory.join(name)));
            }
            directory.write_file(
                extract::DETECTION_CONFIG_FILE,
                toml::to_string(detection_config)
                    .expect("the detection settings serialise to TOML"),
            )?;
            directory.publish()?;
        }
        table.publish()?;
        let row_count = spectra.table.row_count();
        options.print_result(&ExtractionReport {
            captures: captures.len(),
            rows: row_count,
            kernels: records.iter().map(Vec::len).sum(),
            in_doubt: (0..row_count)
                .filter(|&row| !spectra.get_uncertainty(row).is_empty())
                .count(),
            bands: spectra.wavelengths.len(),
            pictures: image_paths,
            detection_config,
            labels: join_result.map(
                |JoinResult {
                     matched_count: matched,
                     results_without_kernel,
                     kernels_without_result,
                     ..
                 }| LabelMatches {
                    matched,
                    results_without_kernel,
                    kernels_without_result,
                },
            ),
            notes,
        })
    }
}

fn write_spectra(
    writer: &mut TableWriter,
    spectra: &Spectra,
    join_result: Option<&JoinResult>,
    reading_orders: &ReadingOrders,
) -> Result<()> {
    let Spectra { table, wavelengths, values, .. } = spectra;
    let names =
        table.columns.iter().chain(join_result.iter().flat_map(|join_result| &join_result.columns));
    writer.write_row((
        names
            .map(String::as_str)
            .chain([READING_ORDER_COLUMN])
            .map(escape_formula)
            .collect::<Vec<_>>(),
        wavelengths.iter().map(|nm| nm.0.to_string()).collect::<Vec<_>>(),
    ))?;
    for (row, spectrum) in values.rows().into_iter().enumerate() {
        let table_cells = (0..table.columns.len()).map(|column| table.cell(row, column));
        let cells = table_cells.chain(
            join_result.iter().flat_map(|join_result| &join_result.cells[row]).map(String::as_str),
        );
        let spectrum = spectrum.iter().map(|&value| value.is_finite().then_some(value));
        writer.write_row((
            cells
                .map(escape_formula)
                .chain([reading_orders.format_cell(table, row)])
                .collect::<Vec<_>>(),
            spectrum.collect::<Vec<_>>(),
        ))?;
    }
    Ok(())
}

impl fmt::Display for ExtractionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            captures: capture_count,
            rows: row_count,
            kernels: kernel_count,
            in_doubt: uncertain_count,
            bands: band_count,
            ..
        } = self;
        if row_count != kernel_count {
            writeln!(f, "rows          {row_count}")?;
        }
        writeln!(
            f,
            "kernels       {kernel_count} in {capture_count} captures, with {band_count} bands; {uncertain_count} are uncertain"
        )?;
        self.pictures
            .iter()
            .try_for_each(|path| writeln!(f, "picture       {}", path.display()))?;
        if let Some(LabelMatches { matched, results_without_kernel, kernels_without_result }) =
            &self.labels
        {
            writeln!(f, "labels        {matched} matched")?;
            for (heading, identifiers) in [
                ("no kernel for", results_without_kernel),
                ("no result for", kernels_without_result),
            ] {
                if !identifiers.is_empty() {
                    writeln!(
                        f,
                        "{heading} {}",
                        format_truncated_list(identifiers).replace(char::is_control, " ")
                    )?;
                }
            }
        }
        write_notes(f, &self.notes)
    }
}
