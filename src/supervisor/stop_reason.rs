//! Fault, hold and suspend reasons, each with its cause and remedy.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use seedsort_core::error::{Error, ErrorKind};
use seedsort_core::supervision::Failure;
use serde::{Deserialize, Serialize};

/// Width of the label column in a status or summary.
const LABEL_WIDTH: usize = 14;

/// Why the feed is off. The discriminant is the code that the PLC reads: below 20 for latched
/// faults, 20 to 29 for holds, and from 30 for suspensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCode {
    /// The link to the ejector was interrupted.
    Link = 1,
    /// A camera failed or stopped delivering lines.
    Camera = 2,
    /// The air pressure input is low.
    AirPressure = 3,
    /// The lamp input is low, or the white strip or the belt is dark.
    Lamp = 4,
    /// The belt is faster than `belt.speed_mm_s` allows.
    Overspeed = 5,
    /// The PLC heartbeat timed out.
    PlcHeartbeat = 6,
    /// An `abort` command was received.
    AbortCommand = 7,
    /// The references are missing, being acquired, or do not match the camera settings.
    References = 8,
    /// Part of the belt is too dark for segmentation.
    BlindZone = 9,
    /// The camera repeats old lines.
    FrozenImage = 10,
    /// No seed is detected, and nothing confirms that the belt is lit.
    NoImage = 11,
    /// The belt moves, but the encoder or slot pulse reports no travel.
    Encoder = 12,
    /// The previous run ended abruptly with seed on the belt.
    UncleanExit = 13,
    /// A `hold` command was received.
    HoldCommand = 20,
    /// The reject rate exceeds the recipe's `max_reject_rate`.
    RejectRate = 21,
    /// Most kernels are rejected because they could not be classified.
    Doubt = 22,
    /// Too many blasts are unsent or unconfirmed.
    Misses = 23,
    /// Too much of the belt passes unscanned.
    UnseenBelt = 24,
    /// Too much of the seed lies in clumps.
    Overload = 25,
    /// An object stays in the camera's view.
    Obstruction = 26,
    /// Too many objects are smaller than `segment.min_pixels`.
    Undersized = 27,
    /// The bin input reports a full bin.
    BinFull = 30,
    /// The belt is not running.
    BeltStopped = 31,
    /// No seed reaches the camera while the feed permit is on.
    HopperEmpty = 32,
}

/// Why the line is aborted, held or suspended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StopReason {
    /// Machine-readable reason.
    pub code: StopCode,
    /// Cause and remedy, for the operator.
    #[serde(flatten)]
    pub error: Error,
}

impl StopCode {
    /// All variants, in declaration order.
    pub const ALL: [Self; 24] = [
        Self::Link,
        Self::Camera,
        Self::AirPressure,
        Self::Lamp,
        Self::Overspeed,
        Self::PlcHeartbeat,
        Self::AbortCommand,
        Self::References,
        Self::BlindZone,
        Self::FrozenImage,
        Self::NoImage,
        Self::Encoder,
        Self::UncleanExit,
        Self::HoldCommand,
        Self::RejectRate,
        Self::Doubt,
        Self::Misses,
        Self::UnseenBelt,
        Self::Overload,
        Self::Obstruction,
        Self::Undersized,
        Self::BinFull,
        Self::BeltStopped,
        Self::HopperEmpty,
    ];

    /// Returns the generic `StopReason` for this code. Only the first call allocates.
    pub fn to_stop_reason(self) -> StopReason {
        static STOP_REASONS: LazyLock<[StopReason; StopCode::ALL.len()]> =
            LazyLock::new(|| StopCode::ALL.map(StopCode::build_stop_reason));
        STOP_REASONS
            .iter()
            .find(|stop_reason| stop_reason.code == self)
            .expect("ALL lists every code")
            .clone()
    }

    fn build_stop_reason(self) -> StopReason {
        let (cause, remedy) = match self {
            Self::Link => {
                ("the link to the valves was broken", "check the device's power and its cable")
            }
            Self::Camera => (
                "the camera has stopped delivering lines",
                "check the camera, or the capture's disk",
            ),
            Self::AirPressure => (
                "the air pressure is low",
                "check the compressor, the filter and the pressure switch",
            ),
            Self::Lamp => {
                ("the lamp is off", "check the lamp, its supply and the camera's shutter")
            }
            Self::Overspeed => (
                "the belt runs faster than belt.speed_mm_s allows",
                "slow the belt, or correct belt.speed_mm_s or the encoder's scale",
            ),
            Self::PlcHeartbeat => {
                ("the PLC's heartbeat has stopped", "check that the PLC runs, and its network")
            }
            Self::AbortCommand => {
                ("the line was aborted by a command", "clear the fault when the line is safe")
            }
            Self::References => (
                "the camera's references are missing, being acquired, or do not match its settings",
                "calibrate",
            ),
            Self::BlindZone => (
                "part of the belt is too dark for seed to be detected on it",
                "clean the window and check the lamps there, then calibrate; if those pixels show no belt, set belt.pixels",
            ),
            Self::FrozenImage => (
                "the camera repeats old lines instead of imaging the belt",
                "restart the camera, and check that it does not send a test pattern",
            ),
            Self::NoImage => (
                "the camera detects neither seed nor a lit belt",
                "check the lamp, the shutter and the hopper; on a black belt, only [camera.white_strip] can tell an empty hopper from a blind camera",
            ),
            Self::Encoder => (
                "the belt moves, but its encoder or slot pulse reports no travel",
                "check the sensor, its coupling and its cable",
            ),
            Self::UncleanExit => (
                "seedsort was killed, crashed or lost power with seed on the belt",
                "set aside the product from that time, and clear the fault",
            ),
            Self::HoldCommand => ("the feed is held by a command", "start the line to resume"),
            Self::RejectRate => (
                "the reject rate exceeds the recipe's max_reject_rate",
                "check the lot, the recipe and the references, then start",
            ),
            Self::Doubt => (
                "most kernels are rejected because they could not be classified",
                "see the reasons in the status; check the feed rate and the model's speed, then start",
            ),
            Self::Misses => (
                "many blasts are unsent or unconfirmed",
                "run `seedsort check`, and check the duty limit and the link, then start",
            ),
            Self::UnseenBelt => (
                "too much of the belt passes unscanned",
                "check the camera's link and this computer's load, then start",
            ),
            Self::Overload => (
                "too much of the seed lies in clumps that cannot be classified",
                "lower the feed rate; if the belt is not crowded, check the lamp and the recipe's [segment], then start",
            ),
            Self::Obstruction => (
                "an object stays in the camera's view",
                "clean the belt and the window, and calibrate; if that pixel shows no belt, set belt.pixels",
            ),
            Self::Undersized => (
                "many objects are smaller than the recipe's segment.min_pixels, and pass unsorted",
                "check belt.pixel_mm, and that the recipe is for this seed, then start",
            ),
            Self::HopperEmpty => (
                "no seed reaches the camera",
                "fill the hopper, or check the feeder; sorting then resumes",
            ),
            Self::BinFull => ("a bin is full", "empty it; the feed then resumes"),
            Self::BeltStopped => (
                "the belt is not running",
                "start it, or check its encoder, pulse or running input; the feed then resumes",
            ),
        };
        StopReason { code: self, error: Error::new(ErrorKind::LineCondition, cause, remedy) }
    }
}

impl StopReason {
    /// Formats the cause and the remedy as two rows of a status or summary. The first has `label`.
    pub fn format_rows(&self, label: &str) -> String {
        let remedy_label = format!("\n{:<LABEL_WIDTH$}", "remedy");
        format!("{label:<LABEL_WIDTH$}{}", self.to_string().replace("\nremedy: ", &remedy_label))
    }
}

impl From<&Failure> for StopReason {
    fn from(failure: &Failure) -> Self {
        let (code, detail) = match failure {
            Failure::DarkBelt => {
                (StopCode::Lamp, Some("the belt has less than half of its light".to_owned()))
            }
            Failure::DarkZone(pixels) => {
                let first = pixels.start;
                let last = pixels.end - 1;
                let detail = format!("pixels {first} to {last} have less than half of their light");
                (StopCode::BlindZone, Some(detail))
            }
            Failure::UnsegmentedZone(pixels) => {
                let first = pixels.start;
                let last = pixels.end - 1;
                let detail = format!(
                    "pixels {first} to {last} show objects that are darker than the recipe's segment.threshold"
                );
                (StopCode::BlindZone, Some(detail))
            }
            Failure::Obstruction(pixel) => (
                StopCode::Obstruction,
                Some(format!("an object stays in the camera's view at pixel {pixel}")),
            ),
            Failure::FrozenImage => (StopCode::FrozenImage, None),
            Failure::Overload => (StopCode::Overload, None),
            Failure::UndersizedSeed => (StopCode::Undersized, None),
        };
        let Self { error, .. } = code.to_stop_reason();
        Self { code, error: detail.map_or(error.clone(), |detail| error.with_cause(detail)) }
    }
}

impl Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_align_the_cause_and_the_remedy() {
        assert_eq!(
            StopCode::BinFull.to_stop_reason().format_rows("because"),
            "because       a bin is full\nremedy        empty it; the feed then resumes"
        );
    }
}
