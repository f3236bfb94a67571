//! The Sparkplug edge node: its connections to the broker, and the messages of each session.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use rumqttc::{AsyncClient, Event, LastWill, Packet, QoS};
use seedsort_core::error::{BoxedError, Error, ErrorKind, Result};
use srad_types::constants::{BDSEQ, NBIRTH, NCMD, NDATA, NDEATH, NODE_CONTROL_REBIRTH, SPBV01};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{self, MissedTickBehavior};

use super::config::ConnectionOptions;
use super::outbox::Outbox;
use super::payload;
use crate::integration::tags;
use crate::panics::restart_on_panic;
use crate::tag_value::TagValue;
use crate::{ControllerHandle, command_table};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// Capacity of the outgoing and incoming queues. A full outgoing queue means a stalled broker.
const QUEUE_CAPACITY: usize = 64;
const COMMAND_METRIC_PREFIX: &str = "Commands/";
const OUTCOME_METRIC: &str = "Commands/Outcome";
const LAST_LOT_METRIC: &str = "LastLot/Record";

/// The edge node's state, which persists across connections.
pub(crate) struct EdgeNode {
    connection: ConnectionOptions,
    outbox: Outbox,
    controller: ControllerHandle,
    /// Result text of the last command.
    last_outcome: String,
    /// JSON record of the last lot that was published.
    last_lot_json: String,
}

/// One broker connection, from NBIRTH to NDEATH.
struct Session<'a> {
    node: &'a mut EdgeNode,
    client: AsyncClient,
    bd_seq: u8,
    seq: u8,
    /// The tag values last published. Empty until NBIRTH.
    published_tags: Vec<(String, TagValue)>,
    is_birth_pending: bool,
    /// ID of the lot whose PUBACK is outstanding.
    in_flight_lot_id: Option<i64>,
    pending_commands: JoinSet<(String, Result<()>)>,
}

fn build_connection_error(cause: impl Into<BoxedError>) -> Error {
    Error::from_source(
        ErrorKind::Network,
        "the connection to the MQTT broker failed",
        cause,
        "check the broker and [mqtt]; unsent lots stay queued on disk",
    )
}

impl EdgeNode {
    /// Creates the node, and loads its publish cursor from `state_directory`. Does not connect.
    pub(crate) fn new(
        connection: ConnectionOptions,
        state_directory: &Path,
        database_path: &Path,
        controller: ControllerHandle,
    ) -> Result<Self> {
        Ok(Self {
            connection,
            outbox: Outbox::open(state_directory, database_path)?,
            controller,
            last_outcome: String::new(),
            last_lot_json: String::new(),
        })
    }

    /// Connects and reconnects until the future is dropped. That closes the socket without a
    /// DISCONNECT, so the broker publishes the NDEATH will message.
    pub(crate) async fn serve(mut self) {
        restart_on_panic("the MQTT client", async || self.run_reconnect_loop().await).await;
    }

    async fn run_reconnect_loop(&mut self) {
        let mut last_logged_error = None;
        loop {
            let Err(error) = self.run_session(&mut last_logged_error).await;
            if last_logged_error.replace(error.clone()).as_ref() != Some(&error) {
                tracing::warn!("{}", error.at(&self.connection.broker));
            }
            time::sleep(RECONNECT_DELAY).await;
        }
    }

    fn build_topic(&self, message_type: &str) -> String {
        format!("{SPBV01}/{}/{message_type}/{}", self.connection.group, self.connection.node)
    }

    /// Connects, and runs one session until it fails. Each connection has a new client, so that no
    /// message queued before its NBIRTH is sent on it.
    async fn run_session(&mut self, last_logged_error: &mut Option<Error>) -> Result<Infallible> {
        let bd_seq = self.outbox.cursor.next_bd_seq;
        let mut options = self.connection.client_options.clone();
        self.outbox.cursor.next_bd_seq = bd_seq.wrapping_add(1);
        let death_payload =
            payload::encode_metrics(None, [(BDSEQ.to_owned(), TagValue::Integer(bd_seq.into()))]);
        options.set_last_will(LastWill::new(
            self.build_topic(NDEATH),
            death_payload,
            QoS::AtLeastOnce,
            false,
        ));
        let (client, mut event_loop) = AsyncClient::new(options, QUEUE_CAPACITY);
        event_loop.network_options.set_tcp_nodelay(true);
        event_loop.poll().await.map_err(build_connection_error)?;
        tracing::info!(
            "connected to {}, as {}/{}",
            self.connection.broker,
            self.connection.group,
            self.connection.node
        );
        *last_logged_error = None;
        self.outbox.save_cursor();
        client
            .try_subscribe(self.build_topic(NCMD), QoS::AtLeastOnce)
            .map_err(build_connection_error)?;

        // `poll` must not be cancelled during a write, so it runs concurrently with the session.
        let (packet_sender, packet_receiver) = mpsc::channel(QUEUE_CAPACITY);
        let poll_events = async {
            loop {
                if let Event::Incoming(packet) =
                    event_loop.poll().await.map_err(build_connection_error)?
                {
                    let _ = packet_sender.send(packet).await;
                }
            }
        };

        let session = Session {
            node: self,
            client,
            bd_seq,
            seq: 0,
            published_tags: Vec::new(),
            is_birth_pending: true,
            in_flight_lot_id: None,
            pending_commands: JoinSet::new(),
        };
        tokio::select! {
            result = poll_events => result,
            result = session.run(packet_receiver) => result,
        }
    }
}

impl Session<'_> {
    async fn run(mut self, mut packet_receiver: mpsc::Receiver<Packet>) -> Result<Infallible> {
        let mut ticks = time::interval(self.node.connection.publish_interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.publish_status()?;
        loop {
            tokio::select! {
                _ = ticks.tick() => self.publish_status()?,
                Some(Ok((name, outcome))) = self.pending_commands.join_next() => {
                    self.publish_outcome(&name, outcome)?;
                }
                Some(packet) = packet_receiver.recv() => self.handle_packet(packet)?,
            }
        }
    }

    fn handle_packet(&mut self, packet: Packet) -> Result<()> {
        match packet {
            // Ignore retained commands: they would be executed again at every connection.
            Packet::Publish(message) if !message.retain => {
                self.handle_command_message(&message.payload)
            }
            Packet::PubAck(_) => {
                if let Some(lot_id) = self.in_flight_lot_id.take() {
                    self.node.outbox.cursor.last_acknowledged_lot_id = lot_id;
                }
                self.node.outbox.save_cursor();
                self.publish_next_lot()
            }
            _ => Ok(()),
        }
    }

    /// Publishes NBIRTH if it is pending, or else the changed tags; then the next unsent lot.
    fn publish_status(&mut self) -> Result<()> {
        let changed = tags::diff_tags(
            &mut self.published_tags,
            tags::build_tags(&self.node.controller.get_status()),
        );
        if std::mem::take(&mut self.is_birth_pending) {
            self.seq = 0;
            self.publish(NBIRTH, self.build_birth_metrics())?;
        } else if !changed.is_empty() {
            self.publish(NDATA, changed)?;
        }
        self.publish_next_lot()
    }

    /// Returns every metric that the session may publish or receive, with its current value.
    fn build_birth_metrics(&self) -> Vec<(String, TagValue)> {
        let mut metrics = vec![
            (BDSEQ.to_owned(), TagValue::Integer(self.bd_seq.into())),
            (NODE_CONTROL_REBIRTH.to_owned(), TagValue::Boolean(false)),
            (OUTCOME_METRIC.to_owned(), TagValue::Text(self.node.last_outcome.clone())),
            (LAST_LOT_METRIC.to_owned(), TagValue::Text(self.node.last_lot_json.clone())),
        ];
        if self.node.connection.accepts_commands {
            for (name, definition) in command_table::list_methods() {
                let value = definition
                    .argument
                    .get_name_and_default()
                    .map_or(TagValue::Boolean(false), |(_, default_value)| default_value);
                metrics.push((format!("{COMMAND_METRIC_PREFIX}{name}"), value));
            }
        }
        metrics.extend_from_slice(&self.published_tags);
        metrics
    }

    fn publish(&mut self, message_type: &str, tags: Vec<(String, TagValue)>) -> Result<()> {
        let payload = payload::encode_metrics(Some(self.seq), tags);
        self.seq = self.seq.wrapping_add(1);
        self.client
            .try_publish(self.node.build_topic(message_type), QoS::AtMostOnce, false, payload)
            .map_err(build_connection_error)
    }

    /// Publishes the next unsent lot, unless one is in flight. Sparkplug NDATA is QoS 0, so a QoS 1
    /// JSON message follows it, whose PUBACK confirms both.
    fn publish_next_lot(&mut self) -> Result<()> {
        if self.in_flight_lot_id.is_some() {
            return Ok(());
        }
        let Some((lot_id, record)) = self.node.outbox.read_next_lot() else {
            return Ok(());
        };
        self.in_flight_lot_id = Some(lot_id);
        self.node.last_lot_json.clone_from(&record);
        self.publish(NDATA, vec![(LAST_LOT_METRIC.to_owned(), TagValue::Text(record.clone()))])?;
        let topic =
            format!("seedsort/{}/{}/lots", self.node.connection.group, self.node.connection.node);
        self.client
            .try_publish(topic, QoS::AtLeastOnce, false, record)
            .map_err(build_connection_error)
    }

    /// Executes the commands in an NCMD payload. Writing `true` issues a command with no argument.
    fn handle_command_message(&mut self, bytes: &[u8]) -> Result<()> {
        for (name, value) in payload::decode_metrics(bytes)
            .into_iter()
            .flatten()
            .filter(|(_, value)| *value != TagValue::Boolean(false))
        {
            if name == NODE_CONTROL_REBIRTH && !std::mem::replace(&mut self.is_birth_pending, true)
            {
                self.publish_status()?;
            }
            let method_name = name.strip_prefix(COMMAND_METRIC_PREFIX);
            let Some((name, definition)) =
                command_table::list_methods().find(|(name, _)| Some(*name) == method_name)
            else {
                continue;
            };
            let command = if self.node.connection.accepts_commands {
                definition
                    .build_from_value(Some(value).filter(|value| *value != TagValue::Boolean(true)))
            } else {
                Err(Error::new(
                    ErrorKind::InvalidState,
                    "commands from the broker are off",
                    "set mqtt.commands = true",
                ))
            };
            match command {
                Ok(command) => {
                    let response = self.node.controller.submit_command(
                        command,
                        format!("MQTT at {}", self.node.connection.broker),
                    );
                    self.pending_commands.spawn(async move { (name.to_owned(), response.await) });
                }
                Err(error) => self.publish_outcome(name, Err(error))?,
            }
        }
        Ok(())
    }

    /// Publishes the result of command `name`, after the tag changes that the command caused.
    fn publish_outcome(&mut self, name: &str, outcome: Result<()>) -> Result<()> {
        self.publish_status()?;
        self.node.last_outcome = outcome.map_or_else(
            |error| format!("{name}: refused: {}", error.cause()),
            |()| format!("{name}: done"),
        );
        self.publish(
            NDATA,
            vec![(OUTCOME_METRIC.to_owned(), TagValue::Text(self.node.last_outcome.clone()))],
        )
    }
}
