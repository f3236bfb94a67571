//! Reads an ONNX file and its external weight files.

use std::collections::HashMap;
use std::path::{Component, Path};

use prost::Message;
use prost::bytes::Bytes;
use seedsort_core::error::{Error, ErrorKind, Result, bail};
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;
use seedsort_io::read_bounded;

use super::onnx::{Model, Tensor};

/// Reads the model at `path`, and inlines its external weights.
pub fn read(path: &Path) -> Result<Model> {
    let mut model =
        decode(read_bounded(path, limits::MAX_MODEL_BYTES)?.into()).map_err(|e| e.at(path))?;
    let mut files = HashMap::new();
    for tensor in model.graph.initializer.iter_mut().filter(|t| !t.external_data.is_empty()) {
        load_external_weights(tensor, get_parent_directory(path), &mut files)
            .map_err(|error| error.at(path))?;
    }
    Ok(model)
}

/// Decodes a serialized model. Fails if `bytes` is not ONNX or the graph has no output.
pub(crate) fn decode(bytes: Bytes) -> Result<Model> {
    let remedy = "export the model as ONNX again, or copy the whole file";
    match Model::decode(bytes) {
        Ok(model) if !model.graph.output.is_empty() => Ok(model),
        Ok(_) => Err(Error::new(
            ErrorKind::InvalidModel,
            "it is not an ONNX model: it has no graph",
            remedy,
        )),
        Err(cause) => Err(Error::from_source(
            ErrorKind::InvalidModel,
            "it is not an ONNX model",
            cause,
            remedy,
        )),
    }
}

fn load_external_weights(
    tensor: &mut Tensor,
    directory: &Path,
    files: &mut HashMap<String, Bytes>,
) -> Result<()> {
    let entries = std::mem::take(&mut tensor.external_data);
    let get_entry =
        |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let location = get_entry("location").unwrap_or_default();
    let is_inside_directory =
        |component| matches!(component, Component::Normal(_) | Component::CurDir);
    if !Path::new(location).components().all(is_inside_directory) {
        bail!(
            InvalidModel,
            "its weights file `{location}` is outside the model's directory",
            "export it as one file"
        );
    }
    if !files.contains_key(location) {
        let bytes = read_bounded(&directory.join(location), limits::MAX_MODEL_BYTES)?;
        files.insert(location.to_owned(), bytes.into());
    }
    let file = &files[location];
    let parse_entry = |key: &str| get_entry(key).and_then(|text| text.parse::<usize>().ok());
    let start = parse_entry("offset").unwrap_or(0);
    let end = parse_entry("length").map_or(file.len(), |length| start.saturating_add(length));
    if file.get(start..end).is_none() {
        bail!(InvalidModel, "its weights file `{location}` is too short", "copy that file again");
    }
    tensor.raw_data = Some(file.slice(start..end));
    Ok(())
}
