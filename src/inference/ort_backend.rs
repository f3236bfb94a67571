//! ONNX Runtime backend, loaded from its shared library at run time.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use ort::environment::Environment;
use ort::ep;
use ort::logging::LogLevel;
use ort::value::TensorRef;
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result};

use super::engine::Engine;
use super::session::Session;

/// A process can have only one environment.
static LOADED_RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(find_library);

/// ONNX Runtime, loaded from a shared library.
struct Runtime {
    environment: Environment,
    library_path: PathBuf,
}

/// Returns `ORT_DYLIB_PATH`, or `None` if it is unset or empty.
pub(super) fn get_configured_library_path() -> Option<PathBuf> {
    env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Loads the library on first use and returns its path.
pub(super) fn get_library_path() -> Result<&'static Path> {
    LOADED_RUNTIME.as_ref().map(|runtime| runtime.library_path.as_path()).map_err(Clone::clone)
}

fn find_library() -> Result<Runtime> {
    let remedy =
        "set ORT_DYLIB_PATH to the library of ONNX Runtime 1.22 or later, or use --engine rten";
    if let Some(path) = get_configured_library_path() {
        let to_error = |cause| {
            Error::from_source(
                ErrorKind::Unavailable,
                "ORT_DYLIB_PATH is not ONNX Runtime",
                cause,
                remedy,
            )
        };
        return open_library(path).map_err(to_error);
    }
    let runtime = list_default_library_paths().into_iter().find_map(|path| open_library(path).ok());
    runtime.ok_or_else(|| {
        Error::new(ErrorKind::Unavailable, "ONNX Runtime's library was not found", remedy)
    })
}

fn open_library(path: PathBuf) -> std::result::Result<Runtime, BoxedError> {
    let builder = ort::init_from(&path)?;
    let environment = builder.with_telemetry(false).build()?;
    // Errors are returned as values, and the warnings concern graphs that run correctly.
    environment.set_log_level(LogLevel::Fatal);
    Ok(Runtime { environment, library_path: path })
}

/// Lists candidate library paths. A bare file name is resolved in the executable's directory, then
/// on the system's library path.
fn list_default_library_paths() -> Vec<PathBuf> {
    let mut paths = vec![build_library_file_name(""), build_library_file_name(".1")];
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    for prefix in
        environments.map(PathBuf::from).chain(["/usr/local", "/opt/homebrew"].map(PathBuf::from))
    {
        let library_directory = prefix.join("lib");
        paths.extend(list_entries_with_prefix(&library_directory, "libonnxruntime."));
        for python_directory in list_entries_with_prefix(&library_directory, "python3") {
            paths.extend(list_entries_with_prefix(
                &python_directory.join("site-packages/onnxruntime/capi"),
                "libonnxruntime.",
            ));
        }
    }
    paths
}

fn build_library_file_name(version: &str) -> PathBuf {
    format!("libonnxruntime{}{version}", env::consts::DLL_SUFFIX).into()
}

fn list_entries_with_prefix(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let matching_entries =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    matching_entries.map(|entry| entry.path()).collect()
}

fn to_engine_error(cause: impl Into<BoxedError>) -> Error {
    Error::from_source(
        ErrorKind::InvalidModel,
        "ONNX Runtime cannot run this model",
        cause,
        "export it again, with an opset that this ONNX Runtime supports",
    )
}

/// Creates a single-threaded session with the execution providers of `engine`.
pub(super) fn load(model_bytes: &[u8], engine: Engine) -> Result<ort::session::Session> {
    let Runtime { environment, library_path } = LOADED_RUNTIME.as_ref().map_err(Clone::clone)?;
    let build = || -> ort::Result<_> {
        Ok(ort::session::Session::builder(environment)?
            .with_log_level(LogLevel::Fatal)?
            .with_intra_threads(1)?
            .with_inter_threads(1)?
            .with_intra_op_spinning(false)?
            .with_inter_op_spinning(false)?)
    };
    let mut builder = build().map_err(to_engine_error)?;
    // TF32 would round scores by more than a recipe's test vectors allow.
    let build_cuda_provider = || ep::CUDA::default().with_tf32(false).build();
    let (providers, package) = match engine {
        Engine::Cuda => (vec![build_cuda_provider()], "onnxruntime-gpu, with CUDA and cuDNN"),
        Engine::Tensorrt => (
            vec![ep::TensorRT::default().build(), build_cuda_provider()],
            "onnxruntime-gpu, with CUDA, cuDNN and TensorRT",
        ),
        Engine::Openvino => (vec![ep::OpenVINO::default().build()], "onnxruntime-openvino"),
        Engine::Ort | Engine::Rten => (Vec::new(), ""),
    };
    for provider in providers {
        provider.register(&mut builder).map_err(|cause| {
            let context = format!("the engine `{engine}` is not available in this ONNX Runtime");
            let remedy = format!(
                "install {package} and set ORT_DYLIB_PATH to its library, or choose another engine"
            );
            Error::from_source(ErrorKind::Unavailable, context, cause, remedy).at(library_path)
        })?;
    }
    builder.commit_from_memory(model_bytes).map_err(to_engine_error)
}

impl Session for ort::session::Session {
    fn run(&mut self, shape: &[usize], input: &[f32], output: &mut Vec<f32>) -> Result<()> {
        let input = TensorRef::from_array_view((shape, input)).map_err(to_engine_error)?;
        let values = self.run(ort::inputs![input]).map_err(to_engine_error)?;
        let (_, data) = values[0].try_extract_tensor::<f32>().map_err(to_engine_error)?;
        output.extend_from_slice(data);
        Ok(())
    }
}
