//! The guided steps, and the keys of `line.toml` that each reports.

use std::fmt;

use az::SaturatingAs;
use seedsort_core::error::{Result, bail};
use seedsort_runtime::commission::{CameraSession, CommissioningSession};
use seedsort_runtime::{JetCentres, LineConfig};
use serde::Serialize;
use serde_json::{Value, json};

use super::terminal_operator::TerminalOperator;
use crate::cli::GlobalOptions;

/// What a guided step measures.
pub(super) enum Measurement {
    /// The pixel width, with a card that is `card_mm` wide.
    PixelWidth { card_mm: f64 },
    /// The mapping from pixels to valves, from two valves or else the outermost ones.
    ValveMapping { valves: Option<[u16; 2]> },
    /// The distance from the camera to the nozzles.
    NozzleDistance,
}

/// Keys of one section of `line.toml`.
#[derive(Serialize)]
struct MeasurementReport {
    #[serde(skip)]
    section: &'static str,
    /// A condition under which the keys are valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(flatten)]
    keys: Value,
}

impl Measurement {
    /// Guides the operator through the step, closes the valves, and prints the measured keys.
    pub fn run(self, camera_session: CameraSession, options: &GlobalOptions) -> Result<()> {
        let line_config = camera_session.config.clone();
        let mut session =
            CommissioningSession::new(camera_session, || Box::new(TerminalOperator::new()))?;
        let report = self.measure_keys(&mut session, &line_config);
        let stop_result = session.stop();
        options.print_result(&report?).and(stop_result)
    }

    fn measure_keys(
        self,
        session: &mut CommissioningSession,
        line_config: &LineConfig,
    ) -> Result<MeasurementReport> {
        match self {
            Self::PixelWidth { card_mm } => {
                let pixel_mm = round_to_scale(session.measure_pixel_mm(card_mm)?, 1e4);
                let section =
                    if line_config.is_second_camera() { "belt.second_camera" } else { "belt" };
                Ok(MeasurementReport { section, note: None, keys: json!({"pixel_mm": pixel_mm}) })
            }
            Self::ValveMapping { valves } => {
                build_valve_mapping(session.measure_valve_pixels(valves)?, line_config)
            }
            Self::NozzleDistance => {
                let distance_mm = round_to_scale(session.measure_distance_mm()?, 10.0);
                let keys = json!({"camera_to_nozzles_mm": distance_mm});
                let note = line_config.ejector.valve_delays.is_none().then_some(
                    "This distance includes the valves' delay, so set ejector.valve_delay_ms = 0 with it.",
                );
                Ok(MeasurementReport { section: "belt", note, keys })
            }
        }
    }
}

fn round_to_scale(value: f64, scale: f64) -> f64 {
    (value * scale).round() / scale
}

/// Converts the first and last jet centres to `ejector.valve_pixels`. On a slotted belt each lane
/// has one valve, so the result is the lane geometry instead.
fn build_valve_mapping(
    JetCentres { first_pixel: first, last_pixel: last }: JetCentres,
    line_config: &LineConfig,
) -> Result<MeasurementReport> {
    let Some(slots) = line_config.belt.slots else {
        let keys =
            json!({"valve_pixels": [round_to_scale(first, 10.0), round_to_scale(last, 10.0)]});
        return Ok(MeasurementReport { section: "ejector", note: None, keys });
    };
    if last < first {
        bail!(
            Commissioning,
            "the valves are numbered against the pixels, and lanes cannot be",
            "wire the valves the other way round, or add ReverseX=true to camera.features"
        );
    }
    let lane_count = seedsort_core::units::to_f64(slots.lanes);
    let lane_pixels = ((last - first) / (lane_count - 1.0)).round();
    let first_pixel = (first.midpoint(last) - lane_count * lane_pixels / 2.0).round();
    let [first_pixel, lane_pixels] =
        [first_pixel, lane_pixels].map(SaturatingAs::saturating_as::<u64>);
    let keys = json!({"first_pixel": first_pixel, "lane_pixels": lane_pixels});
    Ok(MeasurementReport { section: "belt.slots", note: None, keys })
}

impl fmt::Display for MeasurementReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = toml::to_string(&self.keys).map_err(|_| fmt::Error)?;
        write!(f, "# Put this in line.toml, under [{}]:\n{keys}", self.section)?;
        self.note.map_or(Ok(()), |note| writeln!(f, "# {note}"))
    }
}
