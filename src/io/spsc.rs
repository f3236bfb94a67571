//! Wait-free queues between the control thread and one other thread.
//!
//! A multi-producer channel locks a mutex to wake its receiver, and spins on a sender that was
//! preempted. Either would let a thread of lower priority block the control thread.

use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use rtrb::{Consumer, Producer, PushError, RingBuffer};

/// The producer end of a queue. Dropping it closes the queue and wakes the receiver.
pub struct Sender<T> {
    // Dropped before `waker`, so that the receiver wakes to a closed queue.
    producer: Producer<T>,
    waker: Waker,
}

/// The consumer end of a queue.
pub struct Receiver<T> {
    consumer: Consumer<T>,
    thread: Arc<OnceLock<Thread>>,
}

struct Waker(Arc<OnceLock<Thread>>);

/// A blocked receiver checks its queue this often, even if it is not woken.
const MAX_PARK_DURATION: Duration = Duration::from_millis(100);

/// Creates a queue for up to `capacity` values.
pub fn create_queue<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let (producer, consumer) = RingBuffer::new(capacity);
    let thread = Arc::new(OnceLock::new());
    (Sender { producer, waker: Waker(thread.clone()) }, Receiver { consumer, thread })
}

impl<T> Sender<T> {
    /// Enqueues `value` and wakes the receiver. Returns `value` as the error if the queue is full.
    pub fn try_send(&mut self, value: T) -> Result<(), T> {
        self.producer.push(value).map_err(|PushError::Full(value)| value)?;
        self.waker.wake();
        Ok(())
    }

    /// Returns whether the receiver has been dropped.
    pub fn is_closed(&self) -> bool {
        self.producer.is_abandoned()
    }
}

impl<T> Receiver<T> {
    /// Makes each later send unpark the calling thread. Without this call, the receiver must poll.
    pub fn enable_wakeups(&self) {
        self.thread.get_or_init(thread::current);
    }

    /// Dequeues a value without blocking. `None` if the queue is empty.
    pub fn try_receive(&mut self) -> Option<T> {
        self.consumer.pop().ok()
    }

    /// Blocks until a value arrives, or the queue is closed.
    pub fn receive(&mut self) -> Option<T> {
        self.enable_wakeups();
        while self.consumer.is_empty() && !self.consumer.is_abandoned() {
            thread::park_timeout(MAX_PARK_DURATION);
        }
        self.try_receive()
    }

    /// Returns whether the sender has been dropped and every value has been received.
    pub fn is_closed(&self) -> bool {
        self.consumer.is_abandoned() && self.consumer.is_empty()
    }
}

impl Waker {
    fn wake(&self) {
        if let Some(thread) = self.0.get() {
            thread.unpark();
        }
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        self.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_queue_returns_value_and_closed_queue_delivers_remaining_values() {
        let (mut sender, mut receiver) = create_queue(2);
        assert_eq!([1, 2, 3].map(|value| sender.try_send(value)), [Ok(()), Ok(()), Err(3)]);
        let consumer = thread::spawn(move || std::iter::from_fn(|| receiver.receive()).collect());
        drop(sender);
        let received: Vec<i32> = consumer.join().unwrap();
        assert_eq!(received, [1, 2]);
    }
}
