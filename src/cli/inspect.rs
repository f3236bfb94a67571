//! `seedsort inspect`: describes a capture, table, model or recipe.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use ndarray::Axis;
use seedsort_core::error::Result;
use seedsort_inference::Model;
use seedsort_inference::onnx::ValueInfo;
use seedsort_io::envi::{EnviReader, ReferenceKind, find_reference};
use seedsort_io::recipe_file::load_recipe;
use seedsort_io::{has_extension, table};
use serde::Serialize;
use serde_json::{Value, json};

use super::{GlobalOptions, progress};

/// Text output abbreviates a long list to this many items at each end.
const LIST_EDGE_ITEM_COUNT: usize = 4;

/// Arguments of `seedsort inspect`.
#[derive(clap::Args)]
pub struct InspectArgs {
    /// A capture, a table, an ONNX model, or a recipe
    file: PathBuf,
    #[command(flatten)]
    table_args: super::table_args::TableArgs,
}

#[derive(Serialize)]
struct InspectionReport(Value);

impl InspectArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let path = self.file.as_path();
        let report = if has_extension(path, "toml") || path.join("recipe.toml").is_file() {
            inspect_recipe(path, options)
        } else if has_extension(path, "onnx") {
            inspect_model(path)
        } else if table::is_table(path) {
            table::Table::read(path, &self.table_args.to_options()).map(
                |table| json!({"kind": "table", "rows": table.row_count(), "columns": table.columns}),
            )
        } else {
            inspect_capture(path)
                .or_else(|error| table::check_extension_supported(path).and(Err(error)))
        };
        options.print_result(&InspectionReport(report?))
    }
}

fn inspect_capture(path: &Path) -> Result<Value> {
    let mut reader = EnviReader::open(path)?;
    reader.check_byte_order()?;
    let bar = progress::create_bar(Some(reader.header().line_count));
    let band_means =
        reader.compute_mean_line(|| bar.inc(1))?.mean_axis(Axis(1)).map(|means| means.to_vec());
    let header = reader.header();
    let files = reader.files();
    let format_path = |path: &Path| path.display().to_string();
    let find_reference_path = |kind| {
        find_reference(files, kind).ok().map(|reference_files| format_path(&reference_files.header))
    };
    Ok(json!({
        "kind": "capture",
        "header": format_path(&files.header),
        "data": format_path(&files.data),
        "samples": header.sample_count,
        "lines": header.line_count,
        "bands": header.band_count,
        "interleave": header.interleave,
        "data_type": header.data_type,
        "big_endian": header.big_endian,
        "wavelengths_nm": header.wavelengths,
        "band_means": band_means,
        "white": find_reference_path(ReferenceKind::White),
        "dark": find_reference_path(ReferenceKind::Dark),
    }))
}

fn inspect_model(path: &Path) -> Result<Value> {
    let model = seedsort_inference::file::read(path)?;
    let graph = &model.graph;
    let describe_ports = |ports: &[ValueInfo]| -> Vec<String> {
        let format_shape = |value_info: &ValueInfo| {
            value_info
                .sizes()
                .map(|sizes| seedsort_inference::format_shape(&sizes))
                .unwrap_or_default()
        };
        ports
            .iter()
            .map(|value_info| {
                format!("{} {}", value_info.name, format_shape(value_info)).trim_end().to_owned()
            })
            .collect()
    };
    let mut operators = BTreeMap::<&str, usize>::new();
    for node in &graph.node {
        *operators.entry(&node.op_type).or_default() += 1;
    }
    let count_elements = |dims: &[i64]| dims.iter().copied().fold(1, i64::saturating_mul);
    Ok(json!({
        "kind": "model",
        "producer": model.producer_name,
        "opset": model.opset(),
        "inputs": describe_ports(&graph.input),
        "outputs": describe_ports(&graph.output),
        "parameters": graph.initializer.iter().map(|tensor| count_elements(&tensor.dims)).fold(0, i64::saturating_add),
        "operators": operators,
    }))
}

/// Describes a recipe. Its model is loaded too, so that a recipe that cannot run is an error.
fn inspect_recipe(path: &Path, options: &GlobalOptions) -> Result<Value> {
    let recipe = load_recipe(path)?;
    let model = Model::load(&recipe, options.engine)?;
    let steps: Vec<_> = recipe.spectrum.steps.iter().map(|step| json!(step)["op"].take()).collect();
    Ok(json!({
        "kind": "recipe",
        "name": recipe.name,
        "format": recipe.format,
        "scale": recipe.scale,
        "segment": recipe.segment,
        "wavelengths_nm": recipe.spectrum.wavelengths_nm,
        "steps": steps,
        "features": model.feature_count(),
        "output": recipe.model.output,
        "classes": recipe.model.classes,
        "decision": (!recipe.decision.is_empty()).then_some(&recipe.decision),
        "quality": recipe.quality,
        "foreign_limit": recipe.foreign.map(|outlier_model| outlier_model.limit),
        "texture": recipe.texture.map(|texture| json!({"images": texture.components.len(), "alone": texture.excludes_spectrum})),
        "shape": recipe.shape.map(|shape| json!({"min": shape.min, "max": shape.max, "features": shape.scaling.is_some()})),
        "cube": recipe.cube,
        "regions": recipe.regions,
        "cascade": recipe.cascade,
        "second_camera": recipe.second_camera,
        "test_vectors": recipe.test_vectors.len(),
        "engine": model.engine(),
    }))
}

fn format_value(value: &Value) -> String {
    let join = |items: &[Value]| items.iter().map(format_value).collect::<Vec<_>>().join(", ");
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Number(number) if number.is_f64() => {
            az::cast::<f64, f32>(number.as_f64().unwrap_or_default()).to_string()
        }
        Value::Array(items) if items.len() > 3 * LIST_EDGE_ITEM_COUNT => {
            format!(
                "{} ... {} ({} in all)",
                join(&items[..LIST_EDGE_ITEM_COUNT]),
                join(&items[items.len() - LIST_EDGE_ITEM_COUNT..]),
                items.len()
            )
        }
        Value::Array(items) => join(items),
        Value::Object(fields) => {
            let non_null_fields = fields.iter().filter(|(_, value)| !value.is_null());
            non_null_fields
                .map(|(key, value)| format!("{key} {}", format_value(value)))
                .collect::<Vec<_>>()
                .join("; ")
        }
        other => other.to_string(),
    }
}

impl fmt::Display for InspectionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = self.0.as_object().into_iter().flatten();
        fields.try_for_each(|(key, value)| writeln!(f, "{key:<16}{}", format_value(value)))
    }
}
