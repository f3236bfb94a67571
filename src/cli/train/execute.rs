//! The steps of `seedsort train`, from loading the dataset to saving the recipe.

use std::time::{Duration, Instant};

use seedsort_core::error::{Error, ErrorKind, Result, check_range};
use seedsort_core::recipe::DetectionConfig;
use seedsort_io::recipe_file::load_detection_config;
use seedsort_io::table::{CAPTURE_COLUMN, KERNEL_COLUMN, UNCERTAINTY_COLUMN};
use seedsort_training::extract::{ExtractionOptions, RowUnit};
use seedsort_training::{
    AuxiliaryFeatures, LabelColumns, RecipeTemplate, Samples, SearchConstraints, TrainedRecipe,
    TrainingOptions, TrainingRun, extract,
};

use super::args::TrainArgs;
use super::report::TrainReport;
use crate::cli::background::enter_background_mode;
use crate::cli::dataset_args::LoadedDataset;
use crate::cli::{GlobalOptions, progress};

const UNKNOWN_SCALE_NOTE: &str = "The scale is unknown, so sizes are in pixels, and are valid from half to twice the training speed. Pass the line's file with --config.";
const UNKNOWN_UNIT_NOTE: &str =
    "The unit of the table is unknown, so a line refuses this recipe. State it with --unit.";
const ESTIMATED_SEGMENT_NOTE: &str = "The reused [segment] is an estimate, so a line refuses this recipe. Check the kernels with `replay`, and then delete segment.estimated.";

impl TrainArgs {
    pub(in crate::cli) fn execute(self, options: &GlobalOptions) -> Result<()> {
        if self.background {
            enter_background_mode()?;
        }
        let start_time = Instant::now();
        let constraints = self.parse_search_constraints()?;
        let range_nm = self.parse_wavelength_range()?;
        check_range("--every", self.every, 1, 1_000)?;
        check_range("--time-limit", self.time_limit, 0.0, 1e7)?;
        TrainedRecipe::check_output_directory(&self.out, self.overwrite)?;

        let dataset = self.load_dataset(&constraints)?;
        let label_column = self.resolve_label_column(&dataset)?;
        let mut samples = self.build_samples(&dataset, &label_column, &constraints)?;
        samples.trim_bands(range_nm.into_inner(), self.every)?;
        samples.validate_for_training()?;
        let template = self.build_recipe_template(&dataset, &samples)?;

        let bar = progress::create_bar(None).with_message("training");
        let training_options = TrainingOptions {
            split: self.split,
            seed: self.seed,
            time_limit: Duration::from_secs_f64(self.time_limit),
        };
        let training_run = TrainingRun::run(&samples, &constraints, training_options, &|| {
            bar.inc(1);
            bar.set_message(format!("training: {} trials", bar.position()));
        })?;
        let trained_recipe = TrainedRecipe::new(&samples, training_run, template, options.engine)?;
        // The directory may have been created during training.
        TrainedRecipe::check_output_directory(&self.out, self.overwrite)?;
        trained_recipe.save(&samples, &self.out)?;
        drop(bar);
        options.print_result(&TrainReport::new(
            &trained_recipe,
            &samples,
            &self.out,
            start_time.elapsed(),
        ))
    }

    fn uses_texture(&self) -> bool {
        self.texture || self.texture_only
    }

    /// Loads the detection settings of `--segment`, or else those that `extract` saved beside the
    /// table.
    fn load_detection_config(&self) -> Result<Option<DetectionConfig>> {
        let sidecar_path =
            extract::get_sidecar_directory(&self.table).join(extract::DETECTION_CONFIG_FILE);
        if self.segment.is_some() || !sidecar_path.is_file() {
            return self.segment.as_deref().map(load_detection_config).transpose();
        }
        let mut detection_config = load_detection_config(&sidecar_path)?;
        extract::restrict_saved_segmentation(
            &mut detection_config,
            &self.parse_wavelength_range()?,
        )
        .map_err(|error| error.at(&sidecar_path))?;
        Ok(Some(detection_config))
    }

    fn load_dataset(&self, constraints: &SearchConstraints) -> Result<LoadedDataset> {
        let extraction_options = ExtractionOptions {
            detection_config: self.load_detection_config()?,
            wavelengths: None,
            resample: None,
            segmentation_range_nm: Some(self.parse_wavelength_range()?),
            uses_adjacent_bands: self.camera.is_some(),
            keeps_pixels: self.uses_texture() || constraints.needs_pixels(),
            row_unit: self.source.get_row_unit(),
        };
        let mut dataset = self.source.load_dataset(
            &self.table,
            extraction_options,
            self.label.as_deref(),
            self.group.as_deref(),
        )?;
        dataset.patch_config = self.resolve_patch_config(dataset.patch_config)?;
        Ok(dataset)
    }

    /// Returns the dataset's label column. A table of patches defaults to its class column.
    fn resolve_label_column(&self, dataset: &LoadedDataset) -> Result<String> {
        let table = &dataset.spectra.table;
        let has_class_column = table.find_column(extract::CLASS_COLUMN)?.is_some();
        if let Some(label_column) = &dataset.label_column {
            return Ok(label_column.clone());
        }
        if dataset.patch_config.is_some() && has_class_column {
            return Ok(extract::CLASS_COLUMN.to_owned());
        }
        let remedy = format!("add --label; its columns are: {}", table.describe_non_band_columns());
        Err(Error::new(ErrorKind::InvalidArgument, "no column is named as its labels", remedy)
            .at(&self.table))
    }

    fn build_samples<'a>(
        &'a self,
        dataset: &'a LoadedDataset,
        label_column: &'a str,
        constraints: &SearchConstraints,
    ) -> Result<Samples<'a>> {
        let label_columns = LabelColumns {
            label: label_column,
            group: self.group.as_deref(),
            is_regression: constraints.is_regression().or(self.table.is_dir().then_some(false)),
            skip_unlabelled: self.skip_unlabelled,
        };
        let mut samples = Samples::new(&dataset.spectra, label_columns)?;
        let patch_pixels = match self.source.get_row_unit() {
            Some(RowUnit::Crops(side)) => Some(side),
            _ => dataset.patch_config.map(|patch_config| patch_config.pixels),
        };
        samples.auxiliary = AuxiliaryFeatures {
            cubes: &dataset.cubes,
            shapes: if self.shape { extract::read_shapes(&dataset.spectra)? } else { Vec::new() },
            uses_texture: self.uses_texture(),
            texture_only: self.texture_only,
            cube_pixels: self
                .cube_pixels
                .or(patch_pixels)
                .unwrap_or(AuxiliaryFeatures::DEFAULT_CUBE_PIXELS),
            seam_nm: dataset.detection_config.as_ref().and_then(|detection_config| {
                Some(detection_config.second_camera.as_ref()?.seam_nm)
            }),
        };
        Ok(samples)
    }

    /// Returns whether the spectra are known to be reflectance: `--unit` states it, they were
    /// measured from captures, or the table has the sidecar directory or the columns that
    /// `extract` writes.
    fn is_unit_known(&self, dataset: &LoadedDataset, samples: &Samples<'_>) -> bool {
        let has_column = |name| matches!(dataset.spectra.table.find_column(name), Ok(Some(_)));
        samples.unit.is_some()
            || self.table.is_dir()
            || extract::get_sidecar_directory(&self.table).is_dir()
            || [CAPTURE_COLUMN, KERNEL_COLUMN, UNCERTAINTY_COLUMN].into_iter().all(has_column)
    }

    /// Builds the parts of the recipe that do not depend on the fitted model.
    fn build_recipe_template(
        &self,
        dataset: &LoadedDataset,
        samples: &Samples<'_>,
    ) -> Result<RecipeTemplate> {
        let mut notes = dataset.notes.clone();
        let (model, decision) = self.decision.to_options().build_decision(samples, &mut notes)?;
        let detection_config = dataset.detection_config.clone();
        if detection_config.as_ref().is_some_and(|config| config.scale.is_none()) {
            notes.push(UNKNOWN_SCALE_NOTE.to_owned());
        }
        if detection_config.as_ref().is_some_and(|config| config.segment.is_estimated) {
            notes.push(ESTIMATED_SEGMENT_NOTE.to_owned());
        }
        let is_unit_known = self.is_unit_known(dataset, samples);
        if !is_unit_known {
            notes.push(UNKNOWN_UNIT_NOTE.to_owned());
        }
        let name = std::path::absolute(&self.out)
            .ok()
            .and_then(|path| Some(path.file_name()?.display().to_string()));
        Ok(RecipeTemplate {
            name: name.unwrap_or_default(),
            detection_config,
            patch_config: dataset.patch_config,
            model,
            decision,
            is_unit_known,
            camera: self.camera,
            notes,
        })
    }
}
