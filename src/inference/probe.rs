//! Loads and runs a model file in a child process first, under limits of time and memory.
//!
//! An engine cannot be interrupted, and it aborts its process on a failed allocation or a stack
//! overflow. Such a model terminates only the child. `validation` rejects models whose cost
//! depends on input values, because one probe run cannot bound their cost.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use prost::Message;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result, bail};
use serde::{Deserialize, Serialize};

use super::backend::{adapt_graph, load_optimized_session};
use super::batch_size::try_batch_sizes;
use super::engine::Engine;
use super::executor::generate_trial_input;
use super::input_layout::InputLayout;
use super::session::Session;
use super::{file, onnx, validation};

/// The child's first argument. The second is a `ProbeRequest`, and the model is on standard input.
const PROBE_ARGUMENT: &str = "--probe-model";
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// The limit is on CPU time, so that system load causes no rejection. A blocked child is killed
/// once the elapsed time reaches this multiple of the limit.
const WALL_CLOCK_FACTOR: u64 = 10;
/// Copies of its weights that a model may need while it loads.
const WEIGHT_COPY_COUNT: u64 = 10;

/// Whether this executable's `main` is `run_main`, and so can be the child.
static IS_ENABLED: AtomicBool = AtomicBool::new(false);
/// Set by `enable_for_simple_models`.
static PROBES_SIMPLE_MODELS: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
struct ProbeRequest {
    engine: Engine,
    input_sizes: Vec<usize>,
}

/// Limits for loading a model and running its largest batch once.
struct ResourceLimits {
    cpu_seconds: u64,
    memory_bytes: u64,
}

impl ResourceLimits {
    fn new(engine: Engine, model_bytes: usize) -> Self {
        let (cpu_seconds, base_memory_bytes) = match engine {
            Engine::Ort | Engine::Rten => (20, 2 << 30),
            // These compile the model, and have large libraries.
            Engine::Cuda | Engine::Tensorrt | Engine::Openvino => (1_800, 16 << 30),
        };
        let memory_bytes = base_memory_bytes + WEIGHT_COPY_COUNT * model_bytes as u64;
        Self { cpu_seconds, memory_bytes }
    }
}

/// Runs the probe if this process was started as one. Otherwise enables probing, and runs `main`.
pub fn run_main(main: impl FnOnce() -> ExitCode) -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != PROBE_ARGUMENT) {
        IS_ENABLED.store(true, Ordering::Relaxed);
        return main();
    }
    let Err(error) = run_probe(&arguments.next().unwrap_or_default().to_string_lossy()) else {
        return ExitCode::SUCCESS;
    };
    let _ = writeln!(io::stderr(), "\n{}", serde_json::json!(error));
    ExitCode::FAILURE
}

/// Also probes models for which `is_simple_graph` holds. Call it in a process that runs a line;
/// other processes have no sorting to protect, and skip those probes to save time.
pub fn enable_for_simple_models() {
    PROBES_SIMPLE_MODELS.store(true, Ordering::Relaxed);
}

/// Fails if the model exceeds the `ResourceLimits` or crashes `engine`.
pub(super) fn check_resource_use(
    graph: &onnx::Model,
    input_sizes: &[usize],
    engine: Engine,
) -> Result<()> {
    let is_exempt =
        !PROBES_SIMPLE_MODELS.load(Ordering::Relaxed) && validation::is_simple_graph(graph);
    if is_exempt || !IS_ENABLED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let model_bytes = graph.encode_to_vec();
    let limits = ResourceLimits::new(engine, model_bytes.len());
    let request = ProbeRequest { engine, input_sizes: input_sizes.to_vec() };
    // This path still names the running executable after an upgrade has replaced its file.
    let mut child = Command::new("/proc/self/exe")
        .args([PROBE_ARGUMENT, &serde_json::json!(request).to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(describe_process_error)?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let mut stderr = child.stderr.take().expect("stderr is piped");
    let mut diagnostics = Vec::new();
    let status = thread::scope(|scope| {
        // If either transfer fails, the child's exit status gives the cause.
        scope.spawn(move || stdin.write_all(&model_bytes));
        scope.spawn(|| stderr.read_to_end(&mut diagnostics));
        wait_for_child(&mut child, &limits).inspect_err(|_| {
            let _ = child.kill();
            let _ = child.wait();
        })
    })?;
    if status.success() {
        return Ok(());
    }
    if status.signal() == Some(Signal::XCPU.as_raw()) {
        return Err(describe_timeout(limits.cpu_seconds, "of processor time"));
    }
    let diagnostics = String::from_utf8_lossy(&diagnostics);
    if let Some(error) = diagnostics.lines().find_map(|line| serde_json::from_str(line).ok()) {
        return Err(error);
    }
    let is_cause = |line: &&str| !line.is_empty() && !line.starts_with("note: ");
    let cause = diagnostics.lines().filter(is_cause).take(2).collect::<Vec<_>>().join(" ");
    bail!(
        InvalidModel,
        "the model crashes the engine `{engine}` in a trial run, with {status}: {cause}",
        "check the sizes of its tensors and export it again, or choose another engine"
    )
}

fn wait_for_child(child: &mut Child, limits: &ResourceLimits) -> Result<ExitStatus> {
    let timeout_seconds = WALL_CLOCK_FACTOR * limits.cpu_seconds;
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait().map_err(describe_process_error)? {
            return Ok(status);
        }
        // RLIMIT_AS and RLIMIT_DATA would count address space that allocators only reserve.
        if read_resident_bytes(child).is_some_and(|bytes| bytes > limits.memory_bytes) {
            let limit_mib = limits.memory_bytes >> 20;
            bail!(
                InvalidModel,
                "the model needs more than the limit of {limit_mib} MiB of memory to load and run one batch",
                "export it with smaller intermediate tensors, or with a small fixed batch size"
            );
        }
        if start.elapsed().as_secs() >= timeout_seconds {
            return Err(describe_timeout(timeout_seconds, "of elapsed time"));
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn read_resident_bytes(child: &Child) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

fn describe_timeout(limit_seconds: u64, clock: &str) -> Error {
    Error::new(
        ErrorKind::InvalidModel,
        format!(
            "the model needs more than the limit of {limit_seconds} s {clock} to load and run one batch"
        ),
        "export a smaller model, with fewer loop iterations",
    )
}

fn describe_process_error(cause: impl Into<BoxedError>) -> Error {
    Error::from_source(
        ErrorKind::Io,
        "the model's trial run in a child process failed",
        cause,
        "check that /proc is mounted, and the limits on processes and open files",
    )
}

/// Runs in the child. Makes each engine call that `Model` will make, at the maximum batch size.
fn run_probe(request: &str) -> Result<()> {
    let ProbeRequest { engine, input_sizes } =
        serde_json::from_str(request).map_err(describe_process_error)?;
    let mut model_bytes = Vec::new();
    io::stdin().read_to_end(&mut model_bytes).map_err(describe_process_error)?;
    // The kernel enforces this limit, so it also ends a child whose parent was killed.
    lower_soft_limit(Resource::Cpu, ResourceLimits::new(engine, model_bytes.len()).cpu_seconds)?;
    lower_soft_limit(Resource::Core, 0)?;
    // If the computer has less free memory than the limit, the kernel should kill this process.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");

    let mut graph = file::decode(model_bytes.into())?;
    let layout = adapt_graph(&mut graph, &input_sizes, engine)?.layout;
    let run_batch = |session: &mut dyn Session, layout: &InputLayout| {
        let shape: Vec<_> = layout.iter_batch_shape(layout.get_max_batch_size()).collect();
        session.run(&shape, &generate_trial_input(shape.iter().product()), &mut Vec::new())
    };
    let mut session = engine.load(graph.encode_to_vec())?;
    let layout = try_batch_sizes(&layout, |layout| {
        run_batch(session.as_mut(), layout).map(|()| layout.clone())
    })?;
    drop(session);
    if let Some(mut optimized) = load_optimized_session(&graph, &layout, engine) {
        // The loader keeps the original graph if the optimized session returns an error.
        let _ = run_batch(optimized.session.as_mut(), &layout);
    }
    Ok(())
}

fn lower_soft_limit(resource: Resource, value: u64) -> Result<()> {
    let Rlimit { current, maximum } = getrlimit(resource);
    let current = Some(current.map_or(value, |current| current.min(value)));
    setrlimit(resource, Rlimit { current, maximum }).map_err(describe_process_error)
}
