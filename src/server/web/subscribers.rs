//! The limit on open event streams.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, Weak};

use seedsort_core::limits;
use seedsort_io::mutex::lock;

use crate::integration::connections::Connection;

/// An open event stream. It counts towards the limit until it is dropped.
pub(crate) struct Subscriber {
    /// The account name and client address.
    actor: String,
    connection: Arc<Connection>,
}

/// The registry of open event streams.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<Weak<Subscriber>>>);

impl Subscribers {
    /// Registers a stream. At the limit, first closes the longest-idle stream of the actor with the
    /// most streams. An abandoned stream looks active until its socket buffer fills, so idle time
    /// alone cannot identify it.
    pub(crate) fn register(&self, actor: String, connection: Arc<Connection>) -> Arc<Subscriber> {
        let mut subscribers = lock(&self.0);
        let mut open_streams: Vec<_> = subscribers.iter().filter_map(Weak::upgrade).collect();
        if open_streams.len() >= limits::MAX_EVENT_STREAMS {
            let eviction_index = (0..open_streams.len()).min_by_key(|&index| {
                let Subscriber { actor, connection } = &*open_streams[index];
                let stream_count =
                    open_streams.iter().filter(|other| other.actor == *actor).count();
                (Reverse(stream_count), connection.get_last_activity())
            });
            open_streams
                .remove(eviction_index.expect("MAX_EVENT_STREAMS is at least 1"))
                .connection
                .close();
        }
        let subscriber = Arc::new(Subscriber { actor, connection });
        *subscribers = open_streams.iter().chain([&subscriber]).map(Arc::downgrade).collect();
        subscriber
    }
}
