//! Trains a recipe from the recorded samples of a product, in a child process that runs at
//! background priority.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use jiff::ZonedDateTime;
use seedsort_core::error::{Error, ErrorKind, PathContext, Result, bail, check_range};
use seedsort_io::CLASS_FILE;
use seedsort_io::mutex::lock;
use seedsort_supervisor::RecordingTrigger;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dependencies::WebDependencies;

/// Directory of the trained recipes, relative to the state directory.
pub(crate) const RECIPES_DIRECTORY: &str = "recipes";
const WORK_DIRECTORY: &str = "teaching";
const MAX_NAME_CHARACTERS: usize = 40;
const DEFAULT_TIME_LIMIT_S: f64 = 60.0;
const MAX_TIME_LIMIT_S: f64 = 3_600.0;

// Entries of the work directory.
const CLASSES_DIRECTORY: &str = "classes";
const RESULT_FILE: &str = "result.json";
const ERROR_FILE: &str = "error.json";
const LOG_FILE: &str = "log";

/// Request body of `start_training`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrainingRequest {
    /// The product whose samples are the training data.
    pub product: String,
    /// The classes to reject.
    pub reject: Vec<String>,
    /// Time limit of the model search. The default is `DEFAULT_TIME_LIMIT_S`.
    #[serde(rename = "seconds")]
    time_limit_s: Option<f64>,
}

#[derive(Clone, Default, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum JobOutcome {
    #[default]
    Idle,
    Done {
        recipe: String,
        result: Value,
    },
    Failed(Error),
}

struct TrainingJob {
    child: Child,
    recipe_name: String,
    work_directory: PathBuf,
    start_time: Instant,
}

/// Runs at most one training job at a time, and holds the last job's outcome.
#[derive(Default)]
pub(crate) struct TrainingJobManager {
    state: Mutex<ManagerState>,
}

#[derive(Default)]
struct ManagerState {
    running_job: Option<TrainingJob>,
    last_outcome: JobOutcome,
}

impl TrainingJobManager {
    /// Kills the running job, if any, and waits for its process to exit.
    pub(crate) fn cancel_job(&self) {
        if let Some(mut job) = lock(&self.state).running_job.take() {
            let _ = job.child.kill().and_then(|()| job.child.wait());
        }
    }

    /// Returns the state of the running or last job as JSON.
    pub(crate) fn poll_progress(&self) -> Value {
        let mut state = lock(&self.state);
        if let Some(finished_job) =
            state.running_job.take_if(|job| !matches!(job.child.try_wait(), Ok(None)))
        {
            state.last_outcome = finished_job.into_outcome();
        }
        match &state.running_job {
            Some(job) => {
                let elapsed_s = job.start_time.elapsed().as_secs();
                json!({ "state": "running", "recipe": job.recipe_name, "seconds": elapsed_s })
            }
            None => json!(state.last_outcome),
        }
    }

    /// Starts a job. Fails if one is running, or the product has fewer than two classes.
    pub(crate) fn start_job(
        &self,
        dependencies: &WebDependencies,
        request: &TrainingRequest,
    ) -> Result<()> {
        let time_limit_s = request.time_limit_s.unwrap_or(DEFAULT_TIME_LIMIT_S);
        check_range("the search time limit in seconds", time_limit_s, 0.0, MAX_TIME_LIMIT_S)?;
        self.poll_progress();
        let mut state = lock(&self.state);
        if state.running_job.is_some() {
            bail!(Busy, "a training job is running already", "wait for it, or cancel it");
        }
        if request.reject.is_empty() {
            bail!(
                InvalidArgument,
                "`reject` lists no class",
                "choose at least one class to reject"
            );
        }
        state.running_job = Some(TrainingJob::spawn(dependencies, request, time_limit_s)?);
        state.last_outcome = JobOutcome::Idle;
        Ok(())
    }
}

/// Returns a directory name for a recipe of `product`, ending in the local time.
fn build_recipe_name(product: &str) -> String {
    let sanitized_name: String = product
        .chars()
        .map(|c| if c.is_alphanumeric() { c } else { '-' })
        .take(MAX_NAME_CHARACTERS)
        .collect();
    format!(
        "{}-{}",
        sanitized_name.trim_matches('-'),
        ZonedDateTime::now().strftime("%Y%m%d-%H%M%S")
    )
}

/// Builds the class directories that `train` reads, from symbolic links to `product`'s samples.
fn link_samples_by_class(
    dependencies: &WebDependencies,
    product: &str,
    work_directory: &Path,
) -> Result<()> {
    let mut classes = BTreeMap::<String, Vec<String>>::new();
    for recording in dependencies.recordings.list() {
        if let RecordingTrigger::Sample { product: sample_product, class } = recording.trigger
            && sample_product == product.trim()
        {
            classes.entry(class).or_default().push(recording.name);
        }
    }
    if classes.len() < 2 {
        bail!(
            Training,
            "`{product}` has samples of fewer than two classes",
            "record a sample of each class"
        );
    }
    let _ = fs::remove_dir_all(work_directory);
    for (class_index, (class, samples)) in classes.iter().enumerate() {
        let class_directory = work_directory.join(CLASSES_DIRECTORY).join(class_index.to_string());
        fs::create_dir_all(&class_directory)
            .and_then(|()| fs::write(class_directory.join(CLASS_FILE), class))
            .with_write_context(work_directory)?;
        for name in samples {
            symlink(dependencies.recordings.directory.join(name), class_directory.join(name))
                .with_write_context(work_directory)?;
        }
    }
    Ok(())
}

impl TrainingJob {
    /// Prepares the work directory, and starts `seedsort train`.
    fn spawn(
        dependencies: &WebDependencies,
        request: &TrainingRequest,
        time_limit_s: f64,
    ) -> Result<Self> {
        let work_directory = dependencies.state_directory.join(WORK_DIRECTORY);
        link_samples_by_class(dependencies, &request.product, &work_directory)?;
        let recipe_name = build_recipe_name(&request.product);
        let create_output_file = |name: &str| {
            File::create(work_directory.join(name)).with_write_context(&work_directory)
        };
        // `/proc/self/exe` is the running executable, even if an upgrade has replaced its file.
        let child = Command::new("/proc/self/exe")
            .args(["train", "--json", "--background"])
            .arg(format!("--time-limit={time_limit_s}"))
            .arg(format!("--engine={}", dependencies.engine))
            .args(request.reject.iter().map(|class| format!("--reject={class}")))
            .arg("--error-file")
            .arg(work_directory.join(ERROR_FILE))
            .arg("--out")
            .arg(dependencies.state_directory.join(RECIPES_DIRECTORY).join(&recipe_name))
            .arg(work_directory.join(CLASSES_DIRECTORY))
            .stdin(Stdio::null())
            .stdout(create_output_file(RESULT_FILE)?)
            .stderr(create_output_file(LOG_FILE)?)
            .spawn();
        let child = child.map_err(|cause| {
            let remedy = "check this computer's memory";
            Error::from_source(ErrorKind::Io, "`train` cannot be started", cause, remedy)
        })?;
        Ok(Self { child, recipe_name, work_directory, start_time: Instant::now() })
    }

    fn into_outcome(self) -> JobOutcome {
        let read_output_file =
            |name: &str| fs::read_to_string(self.work_directory.join(name)).unwrap_or_default();
        let error = serde_json::from_str(&read_output_file(ERROR_FILE));
        match (serde_json::from_str(&read_output_file(RESULT_FILE)), error) {
            (Ok(result), _) => JobOutcome::Done { recipe: self.recipe_name, result },
            (_, Ok(error)) => JobOutcome::Failed(error),
            _ => JobOutcome::Failed(
                Error::new(
                    ErrorKind::Training,
                    "training ended with no result",
                    "check this computer's memory",
                )
                .at(self.work_directory.join(LOG_FILE)),
            ),
        }
    }
}
