//! The position and speed of the simulated belt over time.

use super::SimulatorConfig;

/// An interval of constant acceleration, with its initial position and speed.
#[derive(Clone, Copy)]
struct MotionSegment {
    start_s: f64,
    position_mm: f64,
    speed_mm_s: f64,
    acceleration_mm_s2: f64,
}

/// The belt's motion profile, with piecewise constant acceleration.
#[derive(Clone)]
pub struct Belt(Vec<MotionSegment>);

impl Belt {
    /// Builds the profile from `config.speed_mm_s` and `config.ramps`.
    pub(crate) fn new(config: &SimulatorConfig) -> Self {
        let mut belt = Self(vec![MotionSegment {
            start_s: 0.0,
            position_mm: 0.0,
            speed_mm_s: config.speed_mm_s,
            acceleration_mm_s2: 0.0,
        }]);
        for ramp in &config.ramps {
            let start_s = ramp.start_s;
            let end_s = ramp.start_s + ramp.duration_s;
            let speed_mm_s = belt.speed_at(ramp.start_s);
            belt.0.push(MotionSegment {
                start_s,
                position_mm: belt.position_mm_at(start_s),
                speed_mm_s,
                acceleration_mm_s2: (ramp.target_speed_mm_s - speed_mm_s) / ramp.duration_s,
            });
            belt.0.push(MotionSegment {
                start_s: end_s,
                position_mm: belt.position_mm_at(end_s),
                speed_mm_s: ramp.target_speed_mm_s,
                acceleration_mm_s2: 0.0,
            });
        }
        belt
    }

    /// Returns the distance travelled by `time_s`.
    pub fn position_mm_at(&self, time_s: f64) -> f64 {
        let (segment, elapsed_s) = self.find_segment(time_s);
        segment.position_mm
            + elapsed_s * (segment.speed_mm_s + elapsed_s * segment.acceleration_mm_s2 / 2.0)
    }

    /// Returns the speed at `time_s`, in mm/s.
    pub fn speed_at(&self, time_s: f64) -> f64 {
        let (segment, elapsed_s) = self.find_segment(time_s);
        segment.speed_mm_s + elapsed_s * segment.acceleration_mm_s2
    }

    fn find_segment(&self, time_s: f64) -> (MotionSegment, f64) {
        let segment =
            self.0[self.0.partition_point(|segment| segment.start_s <= time_s).saturating_sub(1)];
        (segment, time_s - segment.start_s)
    }
}
