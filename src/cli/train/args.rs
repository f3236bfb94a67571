//! The arguments of `seedsort train`, and their parsing.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use seedsort_core::error::{Result, bail};
use seedsort_core::recipe::PatchConfig;
use seedsort_training::SearchConstraints;
use seedsort_training::method_spec::{MethodKind, MethodSpec};
use seedsort_training::models::Learner;
use seedsort_training::roi_cost::CameraModel;
use seedsort_training::select::Selector;
use seedsort_training::split::Split;

use super::decision_args::DecisionArgs;
use crate::cli::dataset_args::{self, DatasetArgs};
use crate::cli::enum_parser::create_enum_parser;
use crate::cli::wavelength_range::parse_range_nm;

/// Arguments of `seedsort train`.
#[derive(clap::Args)]
pub struct TrainArgs {
    /// A CSV, TSV or XLSX table, or a directory with one subdirectory of captures or cubes per
    /// class
    pub(super) table: PathBuf,
    /// Output directory for the recipe, its model and its report
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// The table's column of classes or values
    #[arg(long, value_name = "COL")]
    pub(super) label: Option<String>,
    /// The column whose rows stay together in a split [default: `capture`, if there is one]
    #[arg(long, value_name = "COL")]
    pub(super) group: Option<String>,
    /// auto, none, or some of: savgol, snv, msc, detrend, derivative1, derivative2, osc, zscore,
    /// absorbance, pca, lda
    #[arg(long, value_name = "A,B", default_value = "auto")]
    preprocess: String,
    /// auto, none, spa, cars, ga, cnn-fes or gdi, with an optional band count. gdi may follow
    /// another selector, as in cars,gdi:10
    #[arg(long, value_name = "NAME:N", default_value = "auto")]
    select: String,
    /// auto, all, or some of: lda, pls-da, svm, random-forest, decision-tree, knn, naive-bayes,
    /// logistic, boosted-trees, elm, bpnn, cnn-atm, basic1dcnn, stacked1dcnn; or pls, for
    /// regression; or one of: vgg, vgg-dilated, hsi-3dresnet-18, hsi-3dresnet-34, 3dresnet-18,
    /// 3dresnet-34, resnet-18, resnet-34
    #[arg(long, value_name = "NAME", default_value = "auto")]
    model: String,
    /// Add the texture of each kernel to its spectrum
    #[arg(long)]
    pub(super) texture: bool,
    /// Use texture in place of the spectrum
    #[arg(long)]
    pub(super) texture_only: bool,
    /// Add each kernel's size and shape
    #[arg(long)]
    pub(super) shape: bool,
    /// Side length of a ResNet's square input [default: 32, or that of a region or crop]
    #[arg(long, value_name = "N", value_parser = dataset_args::create_side_length_parser())]
    pub(super) cube_pixels: Option<usize>,
    /// With regions: reject a kernel if this fraction of it is bad [default: 0.02]
    #[arg(long, value_name = "SHARE")]
    region_share: Option<f64>,
    /// Use only the bands in this range, for the model and the segmentation
    #[arg(long, value_name = "NM:NM")]
    range: Option<String>,
    /// Use only every Nth band
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) every: usize,
    /// Choose bands that cluster on this camera's sensor, and estimate its line rate
    #[arg(long, value_parser = create_enum_parser::<CameraModel>())]
    pub(super) camera: Option<CameraModel>,
    /// How rows are held out for evaluation
    #[arg(long, default_value = "folds", value_parser = create_enum_parser::<Split>())]
    pub(super) split: Split,
    /// Time limit for the method search, excluding the final fits
    #[arg(long, value_name = "SECONDS", default_value_t = 90.0)]
    pub(super) time_limit: f64,
    /// Random seed for the splits and all other random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) seed: u64,
    /// Recipe from which to reuse [segment] and [scale] [default: estimated from the captures]
    #[arg(long, value_name = "DIR")]
    pub(super) segment: Option<PathBuf>,
    /// Skip rows that have no label
    #[arg(long)]
    pub(super) skip_unlabelled: bool,
    /// Replace an existing recipe in the output directory
    #[arg(long)]
    pub(super) overwrite: bool,
    /// Run at idle priority, and exit if the parent process exits
    #[arg(long)]
    pub(super) background: bool,
    #[command(flatten)]
    pub(super) decision: DecisionArgs,
    #[command(flatten)]
    pub(super) source: DatasetArgs,
}

impl TrainArgs {
    /// Applies `--region-share` to the patch settings of the dataset.
    pub(super) fn resolve_patch_config(
        &self,
        dataset_config: Option<PatchConfig>,
    ) -> Result<Option<PatchConfig>> {
        let Some(PatchConfig { pixels, reject_fraction: fraction }) = dataset_config else {
            if self.region_share.is_some() {
                bail!(
                    InvalidArgument,
                    "--region-share is for regions, and there are none",
                    "add --regions, or a mask"
                );
            }
            return Ok(None);
        };
        if self.shape {
            bail!(
                InvalidArgument,
                "regions have no shape of their own",
                "leave out --shape, and put limits in the recipe's [shape]"
            );
        }
        let patch_config =
            PatchConfig { pixels, reject_fraction: self.region_share.unwrap_or(fraction) };
        patch_config.check().map(|()| Some(patch_config))
    }

    /// Parses `--model`, `--select` and `--preprocess`.
    pub(super) fn parse_search_constraints(&self) -> Result<SearchConstraints> {
        let models = if self.model.eq_ignore_ascii_case("all") {
            Some(SearchConstraints::list_classifiers(cfg!(feature = "networks")))
        } else {
            parse_method_specs::<Learner>("--model", &self.model)?
        };
        let is_pls = |model: &MethodSpec<Learner>| model.kind == Learner::Pls;
        if models.as_ref().is_some_and(|models| {
            models.is_empty() || models.iter().any(is_pls) != models.iter().all(is_pls)
        }) {
            bail!(
                InvalidArgument,
                "--model names no model, or mixes `pls` with models of classes",
                "give `pls` for values, or the others for classes"
            );
        }
        let select = match parse_method_specs::<Selector>("--select", &self.select)?.as_deref() {
            None => None,
            Some(selectors @ ([] | [_])) => Some(selectors.first().copied()),
            Some(&[first, gdi]) if first.kind != Selector::Gdi && gdi.kind == Selector::Gdi => {
                Some(Some(first.with_gdi_refinement(gdi)))
            }
            _ => bail!(
                InvalidArgument,
                "--select names several selectors",
                "give one, or one and then `gdi`, or `auto`"
            ),
        };
        Ok(SearchConstraints {
            preprocess: parse_method_specs("--preprocess", &self.preprocess)?,
            select,
            models,
            camera: self.camera,
        })
    }

    /// Returns the intersection of `--range` and the range of `--camera`, in nanometres.
    pub(super) fn parse_wavelength_range(&self) -> Result<RangeInclusive<f64>> {
        let (min_nm, max_nm) = self.camera.map_or((f64::MIN, f64::MAX), CameraModel::range_nm);
        let Some(text) = &self.range else { return Ok(min_nm..=max_nm) };
        let range_nm = parse_range_nm(text)?;
        Ok(min_nm.max(*range_nm.start())..=max_nm.min(*range_nm.end()))
    }
}

/// Parses a comma-separated list. Returns `None` for `auto`, and an empty list for `none`.
fn parse_method_specs<K: MethodKind>(
    option: &str,
    text: &str,
) -> Result<Option<Vec<MethodSpec<K>>>> {
    match text.trim().to_lowercase().as_str() {
        "auto" => Ok(None),
        "none" => Ok(Some(Vec::new())),
        list => list
            .split(',')
            .map(str::parse)
            .collect::<Result<_>>()
            .map(Some)
            .map_err(|error| error.at(option)),
    }
}
