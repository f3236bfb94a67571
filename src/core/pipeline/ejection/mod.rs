//! Decides which kernels are ejected, and when each outcome is final.

mod purge;
mod verification;

use verification::Verification;

use super::EjectionMode;
use crate::limits;
use crate::sorting::{
    BeltTracker, Blast, BlastReport, BlastScheduler, BlastTarget, Classification, Ejection,
    KernelRecord, KernelTracker, PendingKernel, REJECT, RejectReason,
};
use crate::supervision::ObjectCounts;
use crate::units::{BeltInterval, HostTime, KernelId, Position};
use crate::vision::{Kernel, Slots};

/// Latest start of a blast, as a fraction of the distance from a kernel's front to its centre.
const LATEST_OPEN_FRACTION: f64 = 0.75;

/// A kernel that is rejected unless it is classified before `front` is due.
struct UndecidedKernel {
    id: KernelId,
    front: Position,
}

/// The ejection stage: from decisions to blasts, and from blast reports to kernel records.
pub(super) struct EjectionController {
    /// Blasts that the caller has not sent yet.
    blasts: Vec<Blast>,
    /// Final outcomes that the caller has not taken yet.
    records: Vec<KernelRecord>,
    pub kernel_tracker: KernelTracker,
    pub scheduler: Option<BlastScheduler>,
    /// `None` in free flow, and until the slot phase is known.
    pub slots: Option<Slots>,
    pub mode: EjectionMode,
    line_mm: f64,
    undecided: Vec<UndecidedKernel>,
    /// Rear edge of the last purge.
    purged_to: Position,
    /// Total length of belt that passed unscanned while `mode` was not `Off`.
    pub unscanned_mm: f64,
    pub verification: Verification,
    /// The objects finalised since the belt monitor last took these counts.
    pub objects: ObjectCounts,
}

impl EjectionController {
    pub(crate) fn new(scheduler: Option<BlastScheduler>, line_mm: f64, mode: EjectionMode) -> Self {
        Self {
            blasts: Vec::new(),
            records: Vec::new(),
            kernel_tracker: KernelTracker::new(
                scheduler.as_ref().map_or(0, |scheduler| scheduler.nozzles.valves_per_outlet),
            ),
            scheduler,
            slots: None,
            mode,
            line_mm,
            undecided: Vec::with_capacity(limits::IN_FLIGHT_KERNEL_CAPACITY),
            purged_to: Position(f64::MIN),
            unscanned_mm: 0.0,
            verification: Verification::default(),
            objects: ObjectCounts::default(),
        }
    }

    /// Preallocates the queues of blasts and records.
    pub(crate) fn reserve_outputs(&mut self) {
        self.blasts.reserve(limits::IN_FLIGHT_KERNEL_CAPACITY);
        self.records.reserve(limits::IN_FLIGHT_KERNEL_CAPACITY);
    }

    pub(crate) fn drain_blasts(&mut self) -> impl Iterator<Item = Blast> {
        self.blasts.drain(..)
    }

    pub(crate) fn drain_records(&mut self) -> impl Iterator<Item = KernelRecord> {
        self.records.drain(..)
    }

    /// Handles the first line after a reset, which starts at `front`. Without a slot pulse, the
    /// first such line also sets the slot phase.
    pub(crate) fn handle_scan_start(&mut self, front: Position, slots: Option<Slots>) {
        self.mark_unverified(front);
        self.slots = self
            .slots
            .or(slots.map(|slots| Slots { offset_mm: slots.offset_mm + front.0, ..slots }));
    }

    /// Sets `mode` and restarts verification with `position` under the camera.
    pub(crate) fn set_mode(&mut self, mode: EjectionMode, position: Position) {
        self.mode = mode;
        self.verification.restart(position);
    }

    /// Advances the scheduler, and rejects each unclassified kernel that is due by `now`.
    pub(crate) fn set_time(&mut self, belt_tracker: &BeltTracker, now: HostTime) {
        let Some(scheduler) = &mut self.scheduler else { return };
        scheduler.advance(belt_tracker, now);
        let due_position = scheduler.get_due_position();
        while let Some(kernel) = self.undecided.iter().find(|kernel| kernel.front <= due_position) {
            self.reject_on_timeout(kernel.id);
        }
    }

    /// Returns the position up to which blasts must be sent now, or `None` without nozzles.
    pub(crate) fn get_due_position(&self) -> Option<Position> {
        self.scheduler.as_ref().map(BlastScheduler::get_due_position)
    }

    /// Returns the inference deadline of a kernel that starts at `front`.
    pub(crate) fn compute_deadline(&self, front: Position) -> HostTime {
        self.scheduler
            .as_ref()
            .map_or(HostTime::NEVER, |scheduler| scheduler.compute_deadline(front))
    }

    /// Registers `kernel`, and rejects it immediately if it is not a single measurable kernel or
    /// its slot is already occupied.
    pub(crate) fn register_kernel(
        &mut self,
        kernel: &Kernel<'_>,
        is_awaiting_inference: bool,
    ) -> KernelId {
        let geometry = kernel.geometry;
        let slot_index = self.slots.map(|slots| {
            slots.find_slot_index(geometry.centroid_column(), geometry.centroid_position())
        });
        let slot_occupant = slot_index
            .filter(|slot_index| slot_index.lane.is_some())
            .and_then(|slot_index| self.kernel_tracker.find_kernel_in_slot(slot_index));
        let mut pending_kernel = PendingKernel {
            geometry: geometry.clone(),
            slot_index,
            is_awaiting_inference,
            ..PendingKernel::default()
        };
        let mut is_oversize = kernel.is_oversize;
        if let Some(scheduler) = &self.scheduler {
            // A kernel this long has its front due before its rear is scanned.
            is_oversize |= geometry.interval.length_mm() + self.line_mm
                >= scheduler.compute_decision_distance_mm();
            let nozzles = &scheduler.nozzles;
            pending_kernel.centre_valve = nozzles.find_valve(geometry.centroid_column());
            let fits_lane =
                |slots: Slots| !is_oversize && geometry.columns.len() <= slots.lane_pixels;
            pending_kernel.valves =
                match pending_kernel.centre_valve.filter(|_| self.slots.is_some_and(fits_lane)) {
                    Some(lane) => lane..lane + 1,
                    None => nozzles.find_valve_range(geometry.columns.clone()),
                };
            if !pending_kernel.valves.is_empty() {
                let valves = &pending_kernel.valves;
                let neighbour_count = nozzles.blast_profile.neighbour_count;
                pending_kernel.valves = valves.start.saturating_sub(neighbour_count)
                    ..(valves.end + neighbour_count).min(nozzles.valves_per_outlet);
            }
        }
        if !is_oversize && !kernel.is_clump {
            self.objects.kernel_count += 1;
            self.objects.resolved_pixels += geometry.pixel_count;
        }
        let id = self.kernel_tracker.register_kernel(pending_kernel);
        if let Some(slot_occupant) = slot_occupant {
            self.reject_kernel(slot_occupant, RejectReason::Double);
            self.reject_kernel(id, RejectReason::Double);
        }
        if let Some(reason) =
            is_oversize.then_some(RejectReason::Oversize).or(RejectReason::from_kernel(kernel))
        {
            self.reject_kernel(id, reason);
        }
        if is_awaiting_inference && self.scheduler.is_some() {
            self.undecided.push(UndecidedKernel { id, front: geometry.interval.front });
        }
        id
    }

    /// Applies a classification. `None` means that inference failed or its outputs were invalid.
    pub(crate) fn handle_classification(
        &mut self,
        kernel: KernelId,
        classification: Option<Classification>,
    ) {
        self.cancel_deadline(kernel);
        let Some(pending_kernel) = self.kernel_tracker.get_pending_mut(kernel) else { return };
        let outlet = classification.as_ref().map(|classification| classification.outlet);
        pending_kernel.is_awaiting_inference = false;
        pending_kernel.classification = classification;
        match outlet {
            None if pending_kernel.ejection
                != Some(Ejection { outlet: REJECT, reason: RejectReason::Late }) =>
            {
                self.reject_kernel(kernel, RejectReason::Error)
            }
            Some(Some(outlet)) => self.eject_kernel(kernel, outlet, RejectReason::Class),
            _ => {}
        }
    }

    /// Stores an uncertain result of a cascade's first model. Returns whether the slow model can
    /// still change the kernel's outcome.
    pub(crate) fn handle_uncertain_classification(
        &mut self,
        kernel: KernelId,
        classification: Classification,
    ) -> bool {
        let Some(pending_kernel) = self.kernel_tracker.get_pending_mut(kernel) else {
            return false;
        };
        pending_kernel.classification = Some(classification);
        let is_undecided = pending_kernel.ejection.is_none();
        if !is_undecided {
            pending_kernel.is_awaiting_inference = false;
            self.cancel_deadline(kernel);
        }
        is_undecided
    }

    /// Rejects `kernel` as `Late`, or as `Unsure` if only the slow model's result is missing.
    pub(crate) fn reject_on_timeout(&mut self, kernel: KernelId) {
        self.cancel_deadline(kernel);
        let Some(pending_kernel) = self.kernel_tracker.get_pending_mut(kernel) else { return };
        pending_kernel.is_awaiting_inference = false;
        let reason = if pending_kernel.classification.is_some() {
            RejectReason::Unsure
        } else {
            RejectReason::Late
        };
        self.reject_kernel(kernel, reason);
    }

    /// Ejects `kernel` to the reject outlet.
    pub(crate) fn reject_kernel(&mut self, kernel: KernelId, reason: RejectReason) {
        self.eject_kernel(kernel, REJECT, reason);
    }

    /// Records the ejection and schedules its blast. A later call for the same kernel only updates
    /// the record, unless `outlet` is lower than the previous one.
    fn eject_kernel(&mut self, kernel: KernelId, outlet: usize, reason: RejectReason) {
        let Some(pending_kernel) = self.kernel_tracker.get_pending_mut(kernel) else { return };
        let previous = pending_kernel.ejection;
        let ejection = Ejection { outlet, reason };
        pending_kernel.ejection =
            Some(previous.map_or(ejection, |previous| previous.min(ejection)));
        if previous.is_some_and(|previous| previous.outlet <= outlet)
            || self.mode == EjectionMode::DryRun
        {
            return;
        }
        let interval = pending_kernel.geometry.unblasted_interval();
        let centre = if pending_kernel.geometry.blasted_to.is_some() {
            interval.midpoint()
        } else {
            pending_kernel.geometry.centroid_position()
        };
        let target = BlastTarget {
            outlet,
            valves: pending_kernel.valves.clone(),
            interval,
            centre,
            latest_open: interval.front + LATEST_OPEN_FRACTION * (centre - interval.front),
            kernel: Some(kernel),
            purge_mm: 0.0,
        };
        let scheduler = self.scheduler.as_mut().filter(|_| self.mode == EjectionMode::On);
        let blast_count =
            scheduler.map_or(0, |scheduler| scheduler.schedule_blasts(&target, &mut self.blasts));
        pending_kernel.unreported_blast_count += blast_count;
        pending_kernel.has_failed_blast |= blast_count == 0;
        if blast_count == 0 {
            self.mark_failed_blast(interval.rear);
        }
    }

    /// Applies a blast report. Ignores a duplicate report.
    pub(crate) fn handle_blast_report(&mut self, BlastReport { blast, fired }: BlastReport) {
        if let Some(target) =
            self.scheduler.as_mut().and_then(|scheduler| scheduler.handle_report(blast, fired))
        {
            self.kernel_tracker.handle_blast_report(&target, fired);
            if !fired {
                self.mark_failed_blast(target.interval.rear);
            }
        }
    }

    /// Fails timed-out blasts, and emits records for the kernels whose outcome is final. Every
    /// kernel that is not registered yet lies entirely after `unregistered_from`.
    pub(crate) fn advance(&mut self, unregistered_from: Position) {
        while let Some(blast) =
            self.scheduler.as_mut().and_then(BlastScheduler::poll_timed_out_blast)
        {
            self.handle_blast_report(BlastReport { blast, fired: false });
        }
        while self
            .kernel_tracker
            .get_oldest()
            .is_some_and(|pending_kernel| self.is_final(pending_kernel, unregistered_from))
        {
            self.records.extend(self.kernel_tracker.finalize_oldest());
        }
    }

    /// Returns whether there is no pending kernel and no unreported blast.
    pub(crate) fn is_idle(&self) -> bool {
        self.kernel_tracker.get_oldest().is_none()
            && self.scheduler.as_ref().and_then(BlastScheduler::get_oldest_unreported).is_none()
    }

    /// Returns whether all belt up to `position` has passed the nozzles and its kernels are
    /// counted.
    pub(crate) fn is_finalized_through(&self, position: Position) -> bool {
        self.scheduler.as_ref().is_none_or(|scheduler| scheduler.get_exit_position() > position)
            && self
                .kernel_tracker
                .get_oldest()
                .is_none_or(|pending_kernel| pending_kernel.geometry.interval.front > position)
    }

    /// Fails all unreported blasts and finalises all pending kernels. Belt from the reject outlet
    /// to `loaded_to` is marked as unsorted.
    pub(crate) fn finalize_all(&mut self, loaded_to: Option<Position>) {
        while let Some(kernel) = self.undecided.last() {
            self.reject_on_timeout(kernel.id);
        }
        while let Some(blast) =
            self.scheduler.as_ref().and_then(BlastScheduler::get_oldest_unreported)
        {
            self.handle_blast_report(BlastReport { blast, fired: false });
        }
        if let Some((scheduler, loaded_to)) = self.scheduler.as_ref().zip(loaded_to) {
            self.mark_unsorted(BeltInterval {
                front: scheduler.get_passed_position(REJECT),
                rear: loaded_to,
            });
        }
        self.blasts.clear();
        self.records.extend(std::iter::from_fn(|| self.kernel_tracker.finalize_oldest()));
    }

    /// Removes `kernel` from those that `set_time` rejects when they are due.
    fn cancel_deadline(&mut self, kernel: KernelId) {
        self.undecided.retain(|undecided| undecided.id != kernel);
    }

    fn is_final(&self, pending_kernel: &PendingKernel, unregistered_from: Position) -> bool {
        let slot = self
            .slots
            .zip(pending_kernel.slot_index)
            .map(|(slots, slot_index)| slots.get_slot_interval(slot_index.slot));
        if slot.is_some_and(|slot| unregistered_from < slot.rear) {
            return false;
        }
        let Some(scheduler) = &self.scheduler else { return !pending_kernel.is_awaiting_inference };
        let is_reject = matches!(pending_kernel.ejection, Some(Ejection { outlet: REJECT, .. }));
        pending_kernel.geometry.interval.rear < scheduler.get_exit_position()
            && pending_kernel.unreported_blast_count == 0
            && (is_reject
                || pending_kernel.centre_valve.is_none_or(|valve| {
                    !scheduler.may_hit(valve, pending_kernel.geometry.centroid_position())
                }))
    }
}
