//! The `[simulator.faults]` section: the faults that the simulator injects.

use serde::Deserialize;

/// A linear change of lamp intensity.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LampRamp {
    /// The start time.
    #[serde(rename = "at_s")]
    pub start_s: f64,
    /// The duration of the change.
    #[serde(rename = "over_s")]
    pub(crate) duration_s: f64,
    /// The final intensity at 1300 nm, as a fraction of the initial intensity.
    #[serde(rename = "to")]
    pub(crate) target_level: f64,
}

/// A range of pixels whose illumination drops during the run.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DimZone {
    /// The time at which the illumination drops.
    #[serde(rename = "at_s")]
    pub start_s: f64,
    /// The first and last pixel, inclusive.
    pub(crate) pixels: [usize; 2],
    /// The remaining fraction of the illumination.
    #[serde(rename = "to")]
    pub(crate) level: f64,
}

/// Half-open time intervals, each as `[start_s, end_s]`.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct TimeIntervals(pub Vec<[f64; 2]>);

/// The `[simulator.faults]` section: faults to inject.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Faults {
    /// The fraction of messages to and from the board that are dropped.
    #[serde(rename = "drop_share")]
    pub(crate) drop_fraction: f64,
    /// The fraction of messages that are duplicated.
    #[serde(rename = "duplicate_share")]
    pub(crate) duplicate_fraction: f64,
    /// The fraction of messages in which one byte is corrupted.
    #[serde(rename = "corrupt_share")]
    pub(crate) corrupt_fraction: f64,
    /// The fraction of messages that are delayed.
    #[serde(rename = "delay_share")]
    pub(crate) delay_fraction: f64,
    /// The maximum delay of a delayed message.
    pub(crate) delay_ms: f64,
    /// The maximum delay of a scan line.
    pub(crate) line_delay_ms: f64,
    /// The amplitude of uniform noise on the encoder position.
    pub(crate) encoder_jitter_mm: f64,
    /// The drift of the board's clock relative to the host's.
    pub(crate) clock_drift_ppm: f64,
    /// The times at which the board reboots.
    pub reboots_s: Vec<f64>,
    /// The link to the board drops every message.
    pub link_down_s: TimeIntervals,
    /// The first camera's lines are lost.
    pub lines_lost_s: TimeIntervals,
    /// The second camera's lines are lost.
    pub(crate) second_lines_lost_s: TimeIntervals,
    /// The model returns no results.
    pub model_stalled_s: TimeIntervals,
    /// There is no air pressure.
    pub(crate) no_air_s: TimeIntervals,
    /// The lamp is off.
    pub lamp_off_s: TimeIntervals,
    /// The bin-full interlock is active.
    pub(crate) bin_full_s: TimeIntervals,
    /// A gradual change of lamp intensity.
    pub lamp_fade: Option<LampRamp>,
    /// A local drop in illumination.
    pub dim_zone: Option<DimZone>,
    /// The camera repeats its last line bit for bit.
    pub camera_frozen_s: TimeIntervals,
    /// The encoder loses its counts, while the belt runs on.
    pub encoder_frozen_s: TimeIntervals,
    /// The feeder delivers no kernels.
    pub(crate) hopper_empty_s: TimeIntervals,
    /// The feeder delivers a dense layer of overlapping kernels.
    pub overfeed_s: TimeIntervals,
    /// The feeder delivers kernels of one third of the normal length.
    pub(crate) undersized_s: TimeIntervals,
    /// The fraction of the kernels' pixels that a specular reflection saturates.
    pub(crate) glint_fraction: f64,
}

impl TimeIntervals {
    /// Returns the end of the first interval that contains `time_s`.
    pub(crate) fn find_interval_end(&self, time_s: f64) -> Option<f64> {
        self.0
            .iter()
            .find(|[start_s, end_s]| (start_s..end_s).contains(&&time_s))
            .map(|[_, end_s]| *end_s)
    }

    /// Returns whether any interval contains `time_s`.
    pub fn contains(&self, time_s: f64) -> bool {
        self.find_interval_end(time_s).is_some()
    }
}

impl Faults {
    /// Computes the lamp intensity at `time_s` and `nm`, as a fraction of the initial intensity.
    pub(crate) fn compute_lamp_level(&self, time_s: f64, nm: f64) -> f64 {
        let on_level = if self.lamp_off_s.contains(time_s) { 0.0 } else { 1.0 };
        self.lamp_fade.map_or(on_level, |LampRamp { start_s, duration_s, target_level }| {
            let level =
                1.0 + (target_level - 1.0) * ((time_s - start_s) / duration_s).clamp(0.0, 1.0);
            // By Wien's law, a cooling filament dims fastest at short wavelengths.
            on_level * level.powf(1300.0 / nm)
        })
    }
}
