//! The latency budget: whether a kernel can be scanned, classified and ejected in the time that it
//! takes to reach the nozzles.

use std::fmt;

use az::SaturatingAs;
use seedsort_core::error::{Error, Result, bail};
use seedsort_core::limits;
use seedsort_core::recipe::{Recipe, Scale};
use seedsort_core::sorting::{LinkTiming, Nozzles};
use seedsort_core::units::{to_f64, to_millis};
use serde::Serialize;

use super::{BeltConfig, BeltTracking, CameraConfig, InferenceTiming, LineConfig};

/// A kernel with fewer scan lines consists mostly of edge pixels, and may be discarded as dust.
const MIN_LINES_PER_KERNEL: f64 = 3.0;
/// Assumed fraction of kernels that require a blast, if the recipe has no `max_reject_rate`.
const DEFAULT_BLAST_FRACTION: f64 = 0.5;
/// Target load per inference thread, as a fraction of one core.
const TARGET_LOAD_PER_THREAD: f64 = 0.5;
/// Fraction of a core available to each of several inference threads, which share the processor
/// with the camera and control threads.
const CORE_FRACTION_PER_THREAD: f64 = 0.75;

/// One contribution to the required time.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct LatencyTerm {
    /// The stage that takes this time, such as `camera` or `model`.
    pub name: &'static str,
    /// Duration in milliseconds.
    pub ms: f64,
    /// How `ms` was derived.
    pub basis: String,
    #[serde(skip)]
    remedy: &'static str,
}

/// Compares the time and throughput that a full belt requires with what is available.
#[derive(Debug, Clone, Serialize)]
pub struct LatencyBudget {
    /// Travel time of a kernel from the camera to the nozzles.
    pub(crate) available_ms: f64,
    /// The contributions to `needed_ms`.
    pub(crate) terms: Vec<LatencyTerm>,
    /// The sum of `terms`.
    pub(crate) needed_ms: f64,
    /// `available_ms - needed_ms`. Negative if the budget is not met.
    pub(crate) margin_ms: f64,
    /// The minimum `belt.camera_to_nozzles_mm` at this speed.
    pub shortest_distance_mm: f64,
    /// The maximum blast rate of the ejector link.
    pub blasts_per_second: f64,
    /// Fraction of one core that inference requires on a full belt.
    pub(crate) model_load: f64,
    /// Fraction of `blasts_per_second` that a full belt requires.
    pub(crate) link_load: f64,
    /// Number of inference threads for the primary model.
    pub(crate) model_threads: usize,
    /// Time per kernel of a cascade's slow model. It is not in `terms`, because a kernel whose
    /// deadline it cannot meet is rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) slow_model_ms: Option<f64>,
    /// The belt speed error that the blasts tolerate.
    #[serde(flatten)]
    pub(crate) speed_tolerance: SpeedTolerance,
    #[serde(skip)]
    limit_error: Option<Error>,
}

/// The error in the belt's speed, in either direction, at which a blast still covers the centre of
/// a small kernel at the furthest outlet.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct SpeedTolerance {
    /// The tolerated error, as a percentage of the speed.
    #[serde(rename = "speed_tolerance_percent")]
    pub percent: f64,
    /// How `percent` was derived, and the key that it applies to.
    #[serde(rename = "speed_tolerance_basis")]
    pub basis: String,
}

impl SpeedTolerance {
    fn new(
        config: &LineConfig,
        recipe: &Recipe,
        nozzles: &Nozzles,
        link_timing: LinkTiming,
    ) -> Self {
        let belt = &config.belt;
        let blast_profile = nozzles.blast_profile;
        let scale = recipe.scale.unwrap_or(config.get_scale());
        let kernel_mm = estimate_small_kernel_mm(recipe, scale).min(belt.kernel_mm());
        let jitter_mm = link_timing.jitter.as_secs_f64() * belt.speed_mm_s;
        let min_pulse_mm = blast_profile.min_pulse.as_secs_f64() * belt.speed_mm_s;
        // From the kernel's centre to the nearer end of its blast.
        let half_blast_mm = (kernel_mm / 2.0 + blast_profile.lead_mm.min(blast_profile.trail_mm))
            .max(min_pulse_mm / 2.0);
        let margin_mm = (half_blast_mm - jitter_mm).max(0.0);
        let distance_mm = nozzles.distances_mm.iter().copied().fold(0.0, f64::max);
        let key = match belt.tracking {
            BeltTracking::Timed => "belt.speed_mm_s",
            BeltTracking::Encoder { .. } => "belt.encoder.counts_per_mm",
            BeltTracking::SlotPulse { .. } => "belt.slots.pitch_mm",
        };
        Self {
            percent: 100.0 * margin_mm / distance_mm,
            basis: format!(
                "tolerated in {key}, either way: {margin_mm:.1} mm in {distance_mm} mm, for a kernel of {kernel_mm:.1} mm"
            ),
        }
    }
}

/// Returns the side of a square of area `kernel_pixels / 2`, or `min_pixels` if that is not set.
fn estimate_small_kernel_mm(recipe: &Recipe, scale: Scale) -> f64 {
    let small_pixels = recipe
        .segment
        .kernel_pixels
        .map_or(recipe.segment.min_pixels, |typical_pixels| typical_pixels / 2);
    (to_f64(small_pixels) * scale.area_mm2()).sqrt()
}

fn estimate_model_cores(thread_count: usize) -> f64 {
    (CORE_FRACTION_PER_THREAD * to_f64(thread_count)).max(1.0)
}

/// The kernel load of a full belt.
struct FullBelt {
    /// The number of kernels in one row across the belt.
    kernels_per_row: usize,
    /// The time between two rows.
    row_interval_ms: f64,
    /// The time for one thread to classify one row.
    row_inference_ms: f64,
}

impl FullBelt {
    fn new(belt: &BeltConfig, sample_count: usize, timing: &InferenceTiming) -> Self {
        let kernels_per_row = match belt.slots {
            Some(slots) => slots.lanes,
            None => {
                (to_f64(sample_count) * belt.pixel_mm / belt.kernel_mm()).ceil().saturating_as()
            }
        };
        let pitch_mm = belt.slots.map_or(belt.kernel_mm(), |slots| slots.pitch_mm);
        Self {
            kernels_per_row,
            row_interval_ms: compute_travel_ms(belt, pitch_mm),
            row_inference_ms: to_millis(timing.estimate_duration(kernels_per_row)),
        }
    }

    /// Returns the fraction of one core that inference requires.
    fn get_model_load(&self) -> f64 {
        self.row_inference_ms / self.row_interval_ms
    }
}

fn compute_travel_ms(belt: &BeltConfig, distance_mm: f64) -> f64 {
    1e3 * distance_mm / belt.speed_mm_s
}

impl LatencyTerm {
    fn for_kernel(belt: &BeltConfig, nozzles: &Nozzles) -> Self {
        let blast_span_mm = belt.kernel_mm() + nozzles.blast_profile.lead_mm;
        Self {
            name: "kernel",
            ms: compute_travel_ms(belt, blast_span_mm),
            basis: format!("{blast_span_mm} mm passing the camera"),
            remedy: "check belt.kernel_mm",
        }
    }

    fn for_camera(camera: &CameraConfig) -> Self {
        let (delay_line_count, basis) = if camera.is_real() {
            (6.0, "six lines: kernel end, transfer, an incomplete frame, and segmentation")
        } else {
            (2.0, "two lines: kernel end and segmentation")
        };
        Self {
            name: "camera",
            ms: 1e3 * delay_line_count / camera.lines_per_second,
            basis: basis.to_owned(),
            remedy: "raise camera.lines_per_second",
        }
    }

    fn for_tracking(belt: &BeltConfig, link_timing: LinkTiming) -> Self {
        let poll_interval_ms = to_millis(link_timing.poll_interval);
        let (ms, basis) = match belt.tracking {
            BeltTracking::Timed => (0.0, "time x speed"),
            BeltTracking::Encoder { .. } => {
                (poll_interval_ms, "a line waits for the encoder's next reading")
            }
            BeltTracking::SlotPulse { pitch_mm } => (
                compute_travel_ms(belt, pitch_mm) + poll_interval_ms,
                "a line waits for the next slot pulse",
            ),
        };
        Self {
            name: "tracking",
            ms,
            basis: basis.to_owned(),
            remedy: "use an encoder, on a faster link",
        }
    }

    fn for_model(full_belt: &FullBelt, thread_count: usize) -> Self {
        let kernels_per_row = full_belt.kernels_per_row;
        Self {
            name: "model",
            ms: 2.0 * full_belt.row_inference_ms / estimate_model_cores(thread_count),
            basis: format!("measured: a row of {kernels_per_row} kernels, queued behind one row"),
            remedy: "use a faster model or engine",
        }
    }

    fn for_scheduling() -> Self {
        Self {
            name: "scheduling",
            ms: to_millis(limits::WAKE_MARGIN),
            basis: "thread wake-up latency".to_owned(),
            remedy: "shorten the other terms",
        }
    }

    fn for_link(link_timing: LinkTiming) -> Self {
        let round_trip_ms = to_millis(link_timing.round_trip);
        Self {
            name: "link",
            ms: to_millis(link_timing.lead_time),
            basis: format!("measured: {round_trip_ms:.2} ms round trip, plus queueing"),
            remedy: "use a faster link to the valves",
        }
    }

    fn for_valve(nozzles: &Nozzles) -> Self {
        Self {
            name: "valve",
            ms: to_millis(nozzles.compute_signal_advance()),
            basis: "valve delay minus kernel flight time".to_owned(),
            remedy: "use valves with a lower ejector.valve_delay_ms",
        }
    }
}

/// The use of one resource whose demand is proportional to the belt speed.
struct ResourceLoad {
    /// Demand divided by capacity. It must be at most 1.
    load: f64,
    cause: String,
    remedy: &'static str,
}

impl LatencyBudget {
    /// Returns the number of inference threads that keeps each within `TARGET_LOAD_PER_THREAD`.
    pub(super) fn compute_thread_count(
        config: &LineConfig,
        sample_count: usize,
        timing: &InferenceTiming,
    ) -> usize {
        let full_belt = FullBelt::new(&config.belt, sample_count, timing);
        (full_belt.get_model_load() / TARGET_LOAD_PER_THREAD).ceil().saturating_as()
    }

    /// Computes the budget for a camera of `sample_count` pixels. `check_limits` gives the result.
    pub fn new(
        config: &LineConfig,
        recipe: &Recipe,
        sample_count: usize,
        timing: &InferenceTiming,
        model_thread_count: usize,
        link_timing: LinkTiming,
    ) -> Self {
        let belt = &config.belt;
        let nozzles = config.build_nozzles(sample_count);
        let full_belt = FullBelt::new(belt, sample_count, timing);
        let kernel_term = LatencyTerm::for_kernel(belt, &nozzles);
        let kernel_ms = kernel_term.ms;
        let terms = vec![
            kernel_term,
            LatencyTerm::for_camera(&config.camera),
            LatencyTerm::for_tracking(belt, link_timing),
            LatencyTerm::for_model(&full_belt, model_thread_count),
            LatencyTerm::for_scheduling(),
            LatencyTerm::for_link(link_timing),
            LatencyTerm::for_valve(&nozzles),
        ];
        let required_ms: f64 = terms.iter().map(|term| term.ms).sum();
        let available_ms = compute_travel_ms(belt, belt.camera_to_nozzles_mm);
        let max_reject_rate = recipe.decision.max_reject_rate.unwrap_or(DEFAULT_BLAST_FRACTION);
        let blast_fraction = if recipe.decision.grades.is_empty() { max_reject_rate } else { 1.0 };
        let mut budget = Self {
            available_ms,
            terms,
            needed_ms: required_ms,
            margin_ms: available_ms - required_ms,
            shortest_distance_mm: (required_ms * belt.speed_mm_s / 1e3).ceil(),
            blasts_per_second: link_timing.max_blasts_per_second.floor(),
            model_load: full_belt.get_model_load(),
            link_load: blast_fraction * to_f64(full_belt.kernels_per_row) * 1e3
                / full_belt.row_interval_ms
                / link_timing.max_blasts_per_second,
            model_threads: model_thread_count,
            slow_model_ms: None,
            speed_tolerance: SpeedTolerance::new(config, recipe, &nozzles, link_timing),
            limit_error: None,
        };
        let check_result = budget
            .check_latency(belt.speed_mm_s, kernel_ms)
            .and_then(|()| budget.check_throughput(config, recipe, link_timing));
        budget.limit_error = check_result.err().map(|error| error.at(&config.path));
        budget
    }

    /// Fails if a latency or throughput limit is exceeded. The error names the settings to change.
    pub fn check_limits(&self) -> Result<()> {
        self.limit_error.clone().map_or(Ok(()), Err)
    }

    /// `kernel_ms` is the `kernel` term. It is a fixed distance, so a lower speed does not help it.
    fn check_latency(&self, speed_mm_s: f64, kernel_ms: f64) -> Result<()> {
        let Self { available_ms, needed_ms: required_ms, shortest_distance_mm, .. } = *self;
        if required_ms <= available_ms {
            return Ok(());
        }
        let largest_term = self.terms.iter().max_by(|a, b| a.ms.total_cmp(&b.ms));
        let LatencyTerm { name, ms, remedy, .. } = largest_term.expect("`terms` is not empty");
        let max_speed_mm_s =
            (speed_mm_s * (available_ms - kernel_ms) / (required_ms - kernel_ms)).floor();
        let speed_remedy = if max_speed_mm_s >= 1.0 {
            format!("lower belt.speed_mm_s to {max_speed_mm_s}, ")
        } else {
            String::new()
        };
        bail!(
            LatencyBudget,
            "the latency budget is not met: a kernel reaches the nozzles in {available_ms:.1} ms, and {required_ms:.1} ms are needed; the largest term is `{name}`, at {ms:.1} ms",
            "raise belt.camera_to_nozzles_mm to {shortest_distance_mm}, {speed_remedy}or {remedy}"
        )
    }

    fn check_throughput(
        &self,
        config: &LineConfig,
        recipe: &Recipe,
        link_timing: LinkTiming,
    ) -> Result<()> {
        let speed_mm_s = config.belt.speed_mm_s;
        let kernel_mm = config.belt.kernel_mm();
        // Jitter both widens and shifts a blast, which must still not reach the centre of the next
        // kernel.
        let jitter_span_mm = 2.0 * link_timing.jitter.as_secs_f64() * speed_mm_s;
        let get_small_kernel_mm = |scale| estimate_small_kernel_mm(recipe, scale);
        let lines_per_kernel =
            recipe.scale.map_or(kernel_mm, get_small_kernel_mm) / config.get_scale().line_mm;
        let model_load = self.model_load / estimate_model_cores(self.model_threads);
        let model_load_percent = 100.0 * model_load;
        let max_blasts_per_second = self.blasts_per_second;
        let required_blasts_per_second = max_blasts_per_second * self.link_load;
        let loads = [
            ResourceLoad {
                load: model_load,
                cause: format!(
                    "the model cannot keep up: a full belt needs {model_load_percent:.0}% of its time"
                ),
                remedy: "use a faster model or engine",
            },
            ResourceLoad {
                load: 2.0 * jitter_span_mm / kernel_mm,
                cause: format!(
                    "the link cannot time a blast: its jitter moves the air by {jitter_span_mm:.1} mm, over half a kernel's {kernel_mm} mm"
                ),
                remedy: "use a faster link or PLC scan",
            },
            ResourceLoad {
                load: self.link_load,
                cause: format!(
                    "the link cannot keep up: it carries {max_blasts_per_second} blasts a second, and a full belt needs {required_blasts_per_second:.0}"
                ),
                remedy: "use a faster link, or set the recipe's decision.max_reject_rate",
            },
            ResourceLoad {
                load: MIN_LINES_PER_KERNEL / lines_per_kernel,
                cause: format!(
                    "a kernel would be seen in only {lines_per_kernel:.1} lines, and needs {MIN_LINES_PER_KERNEL}"
                ),
                remedy: "raise camera.lines_per_second",
            },
        ];
        let overload = loads.into_iter().find(|resource| resource.load > 1.0);
        let Some(ResourceLoad { load, cause, remedy }) = overload else { return Ok(()) };
        let max_speed_mm_s = (speed_mm_s / load).floor();
        bail!(LatencyBudget, "{cause}", "{remedy}, or lower belt.speed_mm_s to {max_speed_mm_s}")
    }
}

impl fmt::Display for LatencyBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut write_row = |name: &str, value: f64, unit: &str, basis: &str| {
            writeln!(f, "{name:<12}{value:>9.2} {unit:<2}  {basis}")
        };
        for term in &self.terms {
            write_row(term.name, term.ms, "ms", &term.basis)?;
        }
        write_row(
            "needed",
            self.needed_ms,
            "ms",
            &format!("or {} mm of belt", self.shortest_distance_mm),
        )?;
        write_row("available", self.available_ms, "ms", "from the camera to the nozzles")?;
        write_row("margin", self.margin_ms, "ms", "for each kernel")?;
        if let Some(ms) = self.slow_model_ms {
            let kernels_per_second = if ms < self.margin_ms { (1e3 / ms).floor() } else { 0.0 };
            write_row(
                "slow model",
                ms,
                "ms",
                &format!("or {kernels_per_second} uncertain kernels a second; more are rejected"),
            )?;
        }
        let thread_note = if self.model_threads > 1 {
            format!("; {} threads share it", self.model_threads)
        } else {
            String::new()
        };
        write_row(
            "model load",
            100.0 * self.model_load,
            "%",
            &format!("of one core, on a full belt{thread_note}"),
        )?;
        write_row(
            "link load",
            100.0 * self.link_load,
            "%",
            &format!("of {} blasts a second", self.blasts_per_second),
        )?;
        write_row("speed error", self.speed_tolerance.percent, "%", &self.speed_tolerance.basis)
    }
}

#[cfg(test)]
mod tests;
