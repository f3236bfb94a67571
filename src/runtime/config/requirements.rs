//! The settings that a line with a real camera must specify before it may sort.

use seedsort_core::error::{Error, ErrorKind, Result, bail};

use super::belt::BeltTracking;
use super::line::LineConfig;

struct Requirement {
    is_met: bool,
    cause: &'static str,
    remedy: &'static str,
}

impl LineConfig {
    /// Fails if a line with a real camera lacks a required setting. The error lists all of them.
    ///
    /// `calibrate` and `commission` skip this check, because they never permit the feed.
    pub fn check_required_settings(&self) -> Result<()> {
        if !self.has_real_camera() || self.dry_run && self.ejector.device.is_simulated() {
            return Ok(());
        }
        let mut requirements = self.list_requirements();
        requirements.retain(|requirement| !requirement.is_met);
        if requirements.is_empty() {
            return Ok(());
        }
        let mut cause = "a line with a real camera cannot sort with these settings:".to_owned();
        let mut remedy = "in the line's file,".to_owned();
        for (requirement, number) in requirements.iter().zip(1..) {
            cause += &format!("\n  {number}. {}", requirement.cause);
            remedy += &format!("\n  {number}. {}", requirement.remedy);
        }
        Err(Error::new(ErrorKind::InvalidConfig, cause, remedy).at(&self.path))
    }

    /// Fails if the camera is real and the ejector is simulated, since no seed could be removed.
    pub(crate) fn check_dry_run_can_end(&self) -> Result<()> {
        if self.has_real_camera() && self.ejector.device.is_simulated() {
            bail!(
                InvalidConfig,
                "the dry run cannot be turned off: the camera is real, and ejector.kind is \"simulator\"",
                "set ejector.kind to serial, modbus-queue or modbus-coils, and restart"
            );
        }
        Ok(())
    }

    fn list_requirements(&self) -> Vec<Requirement> {
        vec![
            Requirement {
                is_met: !self.ejector.device.is_simulated(),
                cause: "ejector.kind is \"simulator\", so no seed would be removed",
                remedy: "set ejector.kind to serial, modbus-queue or modbus-coils; or set dry_run = true to count only",
            },
            Requirement {
                is_met: self.ejector.device.has_feed_permit(),
                cause: "there is no ejector.first_signal_coil, so a fault cannot stop the feeder",
                remedy: "wire the feed permit to the feeder, and set ejector.first_signal_coil to its coil",
            },
            Requirement {
                is_met: self.interlocks.air_pressure.is_some(),
                cause: "interlocks.air_pressure is not stated",
                remedy: "set interlocks.air_pressure = true if a pressure switch is wired, or false to sort without detecting a loss of air",
            },
            Requirement {
                is_met: self.ejector.valve_delays.is_some(),
                cause: "ejector.valve_delay_ms is not stated",
                remedy: "set ejector.valve_delay_ms to the valves' response time; or to 0 if `commission distance` ran without it",
            },
            Requirement {
                is_met: self.belt.tracking != BeltTracking::Timed || self.interlocks.belt_running,
                cause: "no sensor reports whether the belt runs",
                remedy: "add [belt.encoder], or wire the belt's running signal and set interlocks.belt_running = true",
            },
            Requirement {
                is_met: self.belt.slots.is_none() || self.belt.has_pulse(),
                cause: "no sensor reports where the slots are",
                remedy: "wire a sensor on the pockets, and set belt.slots.pulse = true",
            },
        ]
    }
}
