//! Lowers the priority of this process, so that it cannot delay a running line.

use std::os::unix::process::parent_id;
use std::time::Duration;
use std::{fs, process, thread};

use seedsort_core::error::{Error, ErrorKind, Result};
use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

/// Sets idle scheduling, and exits the process when its parent exits. Call it before spawning
/// worker threads, so that they inherit the policy.
pub fn enter_background_mode() -> Result<()> {
    let idle_policy = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
    thread_priority::set_thread_priority_and_policy(
        thread_priority::thread_native_id(),
        ThreadPriority::Min,
        idle_policy,
    )
    .map_err(|cause| {
        Error::from_source(
            ErrorKind::Io,
            "the process priority cannot be lowered",
            cause,
            "train on another computer",
        )
    })?;
    // Make this process the first choice of the OOM killer.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let parent_pid = parent_id();
    thread::spawn(move || {
        while parent_id() == parent_pid {
            thread::sleep(Duration::from_millis(500));
        }
        process::exit(1);
    });
    Ok(())
}
