//! Duty cycle limit of a valve. The coil heats while the valve is open, and cools while it is
//! closed.

/// The thermal limit of a valve coil.
#[derive(Debug, Clone, Copy, Default)]
pub struct DutyLimit {
    /// Maximum long-term duty cycle. 1000 disables the limit.
    pub permille: u16,
    /// Maximum time that a cold valve may stay open.
    pub burst_ms: u16,
}

/// Leaky-bucket model of one valve coil's heat.
#[derive(Debug, Clone, Copy, Default)]
pub struct DutyAccumulator {
    /// Heat at `since_us`, in microseconds x permille.
    level: u64,
    since_us: u32,
    is_open: bool,
}

impl DutyAccumulator {
    /// Returns whether the valve may be open at `now_us`. A closed valve may open only at or below
    /// 75% of the maximum level; this hysteresis prevents chatter at the limit.
    pub fn can_be_open(&self, limit: DutyLimit, now_us: u32) -> bool {
        let max_level = u64::from(limit.burst_ms) * 1000 * limit.heating_rate();
        self.compute_level(limit, now_us)
            <= if self.is_open { max_level } else { max_level / 4 * 3 }
    }

    /// Records that the valve opened or closed at `now_us`.
    pub fn set_open(&mut self, is_open: bool, limit: DutyLimit, now_us: u32) {
        *self = Self { level: self.compute_level(limit, now_us), since_us: now_us, is_open };
    }

    fn compute_level(&self, limit: DutyLimit, now_us: u32) -> u64 {
        let elapsed_us = u64::from(now_us.wrapping_sub(self.since_us));
        if self.is_open {
            self.level + elapsed_us * limit.heating_rate()
        } else {
            self.level.saturating_sub(elapsed_us * u64::from(limit.permille))
        }
    }
}

impl DutyLimit {
    fn heating_rate(self) -> u64 {
        1000_u64.saturating_sub(self.permille.into())
    }
}
