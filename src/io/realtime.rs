//! Real-time priority and CPU affinity for the threads between line acquisition and ejection.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use seedsort_core::error::{Result, check_range};
use serde::Deserialize;
use thread_priority::{
    NormalThreadSchedulePolicy, RealtimeThreadSchedulePolicy, ThreadPriority,
    ThreadSchedulePolicy as Policy, set_thread_priority_and_policy, thread_native_id,
    thread_schedule_policy_param,
};

use crate::parallel::get_core_count;

/// The `[realtime]` section.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RealtimeConfig {
    priority: Option<u8>,
    cores: Vec<usize>,
}

/// Restores the normal scheduling policy and the previous affinity of the thread when dropped.
/// Threads spawned in the meantime inherit the real-time settings permanently.
pub struct PriorityGuard {
    has_priority: bool,
    previous_affinity: Option<CpuSet>,
}

impl RealtimeConfig {
    /// Checks that `priority` is in 2..=99 and that each of `cores` is a valid CPU index.
    pub fn check(&self) -> Result<()> {
        check_range("realtime.priority", self.priority.unwrap_or(2), 2, 99)?;
        let max_core_index = CpuSet::MAX_CPU - 1;
        self.cores
            .iter()
            .try_for_each(|&core| check_range("a core in realtime.cores", core, 0, max_core_index))
    }

    /// Returns the number of cores available for sorting.
    pub fn core_count(&self) -> usize {
        if self.cores.is_empty() { get_core_count() } else { self.cores.len() }
    }

    /// Applies `priority` and `cores` to the calling thread. A setting that fails is logged and
    /// skipped.
    pub fn apply_to_current_thread(&self) -> PriorityGuard {
        let has_priority = self.priority.is_some_and(set_priority);
        if self.priority.is_some() && !has_priority {
            tracing::warn!("realtime.priority is not permitted; raise the limit RTPRIO");
        }
        let previous_affinity = sched_getaffinity(None).ok().filter(|_| !self.cores.is_empty());
        if previous_affinity.is_some() {
            let mut cores = CpuSet::new();
            for &core in &self.cores {
                cores.set(core);
            }
            if let Err(cause) = sched_setaffinity(None, &cores) {
                tracing::warn!("realtime.cores cannot be used: {cause}");
            }
        }
        PriorityGuard { has_priority, previous_affinity }
    }
}

/// Lowers the calling thread's real-time priority by 1, if it has one. `SCHED_FIFO` threads of
/// equal priority are not time-sliced, so a long-running thread would block the others.
pub fn decrement_priority() {
    if let Ok((Policy::Realtime(_), parameters)) = thread_schedule_policy_param(thread_native_id())
    {
        set_priority(az::saturating_cast(parameters.sched_priority - 1));
    }
}

/// Sets the normal policy and nice value 10, so that a busy thread does not starve the others.
pub fn set_background_priority() {
    set_normal_policy();
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
}

/// Sets `SCHED_FIFO` with `priority` for the calling thread, and returns whether it succeeded.
fn set_priority(priority: u8) -> bool {
    let fifo = Policy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    priority.try_into().map(ThreadPriority::Crossplatform).is_ok_and(|priority| {
        set_thread_priority_and_policy(thread_native_id(), priority, fifo).is_ok()
    })
}

/// Sets the default scheduling policy for the calling thread.
fn set_normal_policy() {
    let priority = ThreadPriority::Os(Default::default());
    let policy = Policy::Normal(NormalThreadSchedulePolicy::Other);
    let _ = set_thread_priority_and_policy(thread_native_id(), priority, policy);
}

impl Drop for PriorityGuard {
    fn drop(&mut self) {
        if self.has_priority {
            set_normal_policy();
        }
        if let Some(cores) = &self.previous_affinity {
            let _ = sched_setaffinity(None, cores);
        }
    }
}
