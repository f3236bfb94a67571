//! Sort outcomes, reject reasons and their counters.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::limits;
use crate::units::to_f64;
use crate::vision::Kernel;

/// The final outcome of a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SortOutcome {
    /// The kernel needed no blast, and no other kernel's blast hit it.
    Accepted,
    /// The blast was confirmed. In a dry run: a blast would have been sent.
    Rejected,
    /// The kernel needed a blast, which was unsent or unconfirmed.
    Missed,
}

/// Why a kernel was ejected. If several reasons apply, the first variant is recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RejectReason {
    /// The blob exceeds the size limit, or is too long to be decided before its deadline.
    Oversize,
    /// Part of the kernel was not imaged.
    Cut,
    /// Several kernels form a clump or occupy one slot.
    Double,
    /// Feature extraction or inference failed, or the model's outputs were invalid.
    Error,
    /// The kernel is saturated or an outlier, or a cascade's slow model gave no result in time.
    Unsure,
    /// No measurement or inference result was available by the deadline.
    Late,
    /// The decision rule selected an outlet.
    Class,
    /// A blast for another target covered the kernel's centroid.
    Neighbour,
    /// Only one of two cameras detected the kernel.
    Unmatched,
    /// The kernel is outside the recipe's `[shape]` limits.
    Shape,
}

impl RejectReason {
    /// All variants, in declaration order.
    pub const ALL: [Self; 10] = [
        Self::Oversize,
        Self::Cut,
        Self::Double,
        Self::Error,
        Self::Unsure,
        Self::Late,
        Self::Class,
        Self::Neighbour,
        Self::Unmatched,
        Self::Shape,
    ];

    /// Returns why `kernel` is not a single, complete, measurable kernel, or `None` if it is one.
    pub(crate) fn from_kernel(kernel: &Kernel<'_>) -> Option<Self> {
        let conditions = [
            (Self::Oversize, kernel.is_oversize),
            (Self::Cut, kernel.is_truncated),
            (Self::Double, kernel.is_clump),
            (Self::Unsure, kernel.is_saturated),
        ];
        conditions.into_iter().find_map(|(reason, applies)| applies.then_some(reason))
    }

    /// Returns whether the kernel was ejected as a precaution, because it could not be classified.
    pub fn is_uncertain(self) -> bool {
        !matches!(self, Self::Class | Self::Neighbour | Self::Shape)
    }
}

impl fmt::Display for RejectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

type ReasonCounts = [u64; RejectReason::ALL.len()];

/// Line and kernel counters of a run, a lot or a time window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SortCounters {
    /// Scan lines received.
    pub lines: u64,
    /// Scan lines missing from the cameras' line numbering.
    pub lines_lost: u64,
    /// Finalised kernels: `accepted + rejected + missed`.
    pub kernels: u64,
    /// Kernels with `SortOutcome::Accepted`.
    pub accepted: u64,
    /// Kernels with `SortOutcome::Rejected`, at any outlet.
    pub rejected: u64,
    /// Kernels with `SortOutcome::Missed`.
    pub missed: u64,
    /// Blobs too small to be kernels.
    pub specks: u64,
    /// Kernel pixels excluded from the measurements because they were saturated.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) saturated_pixels: u64,
    /// Rejected and missed kernels, indexed by `RejectReason`.
    #[serde(
        serialize_with = "serialize_reason_counts",
        deserialize_with = "deserialize_reason_counts"
    )]
    pub reasons: ReasonCounts,
    /// Rejected kernels, indexed by outlet.
    pub outlets: [u64; limits::MAX_OUTLETS],
    /// Length of belt that may have carried seed past the nozzles unsorted.
    pub unsorted_mm: f64,
}

impl SortCounters {
    /// Adds `after - before` to each counter.
    pub fn add_delta(&mut self, before: &Self, after: &Self) {
        let mut before = *before;
        let mut after = *after;
        self.unsorted_mm += after.unsorted_mm - before.unsorted_mm;
        for (count, (before, after)) in
            self.iter_counts_mut().zip(before.iter_counts_mut().zip(after.iter_counts_mut()))
        {
            *count += after.saturating_sub(*before);
        }
    }

    /// Returns `self - before`, counter by counter.
    pub fn delta_since(&self, before: &Self) -> Self {
        let mut delta = Self::default();
        delta.add_delta(before, self);
        delta
    }

    /// Returns the number of kernels that were ejected to the reject outlet or missed.
    pub fn reject_count(&self) -> u64 {
        self.outlets[super::REJECT] + self.missed
    }

    fn iter_counts_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self {
            lines,
            lines_lost,
            kernels,
            accepted,
            rejected,
            missed,
            specks,
            saturated_pixels,
            reasons,
            outlets,
            unsorted_mm: _,
        } = self;
        [lines, lines_lost, kernels, accepted, rejected, missed, specks, saturated_pixels]
            .into_iter()
            .chain(reasons)
            .chain(outlets)
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn serialize_reason_counts<S: Serializer>(
    counts: &ReasonCounts,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(RejectReason::ALL.iter().zip(counts))
}

fn deserialize_reason_counts<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<ReasonCounts, D::Error> {
    let counts = BTreeMap::<RejectReason, u64>::deserialize(deserializer)?;
    Ok(RejectReason::ALL.map(|reason| counts.get(&reason).copied().unwrap_or(0)))
}

/// Formats `count` and its percentage of `total` as fixed-width columns.
pub fn format_count_with_percent(count: u64, total: u64) -> String {
    format!("{count:>9}  {:5.1}%", 100.0 * to_f64(count) / to_f64(total.max(1)))
}

impl fmt::Display for SortCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "lines         {:>9}  {} lost", self.lines, self.lines_lost)?;
        writeln!(f, "kernels       {:>9}  and {} specks", self.kernels, self.specks)?;
        for (outcome, count) in
            [("accepted", self.accepted), ("rejected", self.rejected), ("missed", self.missed)]
        {
            writeln!(f, "  {outcome:<12}{}", format_count_with_percent(count, self.kernels))?;
        }
        let reasons = RejectReason::ALL.iter().zip(self.reasons).filter(|(_, count)| *count > 0);
        let reasons: Vec<_> = reasons.map(|(reason, count)| format!("{reason} {count}")).collect();
        if !reasons.is_empty() {
            writeln!(f, "reasons       {}", reasons.join(", "))?;
        }
        if self.saturated_pixels > 0 {
            writeln!(f, "saturated     {:>9}  pixels", self.saturated_pixels)?;
        }
        if self.unsorted_mm > 0.0 {
            writeln!(f, "unsorted      {:.1} mm of belt", self.unsorted_mm)?;
        }
        if self.outlets[1..].iter().any(|&count| count > 0) {
            writeln!(
                f,
                "by outlet     {}",
                self.outlets.map(|count| count.to_string()).join(", ")
            )?;
        }
        Ok(())
    }
}
