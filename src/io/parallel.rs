//! Parallel map and worker pool. Both return results in input order.
//!
//! They use OS threads because `rten` has a rayon pool, and a rayon worker that blocks on that pool
//! steals other jobs.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Mutex;
use std::thread::{self, Scope};

use crossbeam_channel::{Receiver, Sender, bounded};

/// The number of outstanding jobs per worker thread. Queueing several keeps it from idling.
const MAX_JOBS_PER_WORKER: usize = 3;

/// Returns the number of cores available to the process, or 1 if it is unknown.
pub fn get_core_count() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Applies `map_item` to `items` on all cores, and returns the results in input order.
pub fn parallel_map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    map_item: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items: Vec<_> = items.into_iter().collect();
    let item_count = items.len();
    let mut results = Vec::new();
    results.resize_with(item_count, || None);
    let pending_items = Mutex::new(items.into_iter().zip(&mut results));
    let take_next_item = || pending_items.lock().expect("no work is done under the lock").next();
    let process_items = || {
        while let Some((item, result)) = take_next_item() {
            *result = Some(map_item(item));
        }
    };
    thread::scope(|scope| {
        for _ in 1..get_core_count().min(item_count) {
            scope.spawn(process_items);
        }
        process_items();
    });
    results.into_iter().flatten().collect()
}

/// The pool's ends of the channels to and from one worker thread.
struct WorkerThread<J> {
    job_sender: Sender<J>,
    result_receiver: Receiver<J>,
}

/// Distributes jobs to workers round-robin, and returns the completed jobs in submission order.
pub struct OrderedWorkerPool<J, W> {
    /// On a single core, the first worker runs each job on submission, while its data is cached.
    inline_worker: Option<W>,
    completed_jobs: VecDeque<J>,
    threads: Vec<WorkerThread<J>>,
    submitted_count: usize,
    received_count: usize,
}

impl<J: Send, W: FnMut(&mut J) + Send> OrderedWorkerPool<J, W> {
    /// Spawns one thread in `scope` for each of `workers`, or none on a single core.
    pub fn new<'scope>(
        scope: &'scope Scope<'scope, '_>,
        workers: impl IntoIterator<Item = W>,
    ) -> Self
    where
        J: 'scope,
        W: 'scope,
    {
        let mut workers = workers.into_iter();
        let inline_worker = if get_core_count() == 1 { workers.next() } else { None };
        let spawn_worker = |mut worker: W| {
            let (job_sender, job_receiver) = bounded(MAX_JOBS_PER_WORKER);
            let (result_sender, result_receiver) = bounded(MAX_JOBS_PER_WORKER);
            scope.spawn(move || {
                for mut job in job_receiver {
                    worker(&mut job);
                    let _ = result_sender.send(job);
                }
            });
            WorkerThread { job_sender, result_receiver }
        };
        let threads = workers.filter(|_| inline_worker.is_none()).map(spawn_worker).collect();
        Self {
            inline_worker,
            completed_jobs: VecDeque::new(),
            threads,
            submitted_count: 0,
            received_count: 0,
        }
    }

    /// Returns whether `receive_job` must be called before the next `submit_job`.
    pub fn is_full(&self) -> bool {
        self.submitted_count - self.received_count
            == (MAX_JOBS_PER_WORKER * self.threads.len()).max(1)
    }

    /// Submits `job` to the next worker. The pool must not be full.
    pub fn submit_job(&mut self, mut job: J) {
        match &mut self.inline_worker {
            Some(worker) => {
                worker(&mut job);
                self.completed_jobs.push_back(job);
            }
            None => self
                .get_thread(self.submitted_count)
                .job_sender
                .send(job)
                .expect("a worker panicked"),
        }
        self.submitted_count += 1;
    }

    /// Waits for the oldest outstanding job and returns it, or `None` if there is none.
    pub fn receive_job(&mut self) -> Option<J> {
        let job_index = self.received_count;
        if job_index == self.submitted_count {
            return None;
        }
        self.received_count += 1;
        self.completed_jobs.pop_front().or_else(|| {
            Some(self.get_thread(job_index).result_receiver.recv().expect("a worker panicked"))
        })
    }

    fn get_thread(&self, job_index: usize) -> &WorkerThread<J> {
        &self.threads[job_index % self.threads.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_in_input_order() {
        let expected: Vec<u32> = (0..100).map(|item| 2 * item).collect();
        assert_eq!(parallel_map(0..100, |item| 2 * item), expected);
        thread::scope(|scope| {
            let mut pool = OrderedWorkerPool::new(scope, [|job: &mut u32| *job *= 2; 3]);
            assert_eq!(pool.receive_job(), None);
            let mut actual = Vec::new();
            for job in 0..100 {
                if pool.is_full() {
                    actual.extend(pool.receive_job());
                }
                pool.submit_job(job);
            }
            actual.extend(std::iter::from_fn(|| pool.receive_job()));
            assert_eq!(actual, expected);
        });
    }
}
