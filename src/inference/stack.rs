//! A large stack for engines. `rten` plans a graph recursively, with one frame for each node.

use std::{panic, thread};

/// Enough for a chain of `validation::MAX_NODE_COUNT` nodes. Only the pages in use take memory.
pub const STACK_BYTES: usize = 64 << 20;

/// Runs `task` on a thread with a stack of `STACK_BYTES`, independent of the caller's stack size.
pub(super) fn run_on_large_stack<T: Send>(task: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("model-load".into()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, task).expect("a thread can be started");
        worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
