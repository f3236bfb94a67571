//! The hello, poll and status messages, as 16-bit words. Serial frames and PLC registers carry the
//! same words.

use heapless::Vec;

/// Protocol version, sent in the second word of every message.
pub const VERSION: u16 = 1;
/// Maximum number of blasts in one `Poll`.
pub const MAX_BLASTS_PER_POLL: usize = 12;
/// Maximum number of reports in one `Status`.
pub const MAX_REPORTS_PER_STATUS: usize = 12;
/// Length of the longest `Request`.
pub const MAX_REQUEST_WORDS: usize = 11 + 8 * MAX_BLASTS_PER_POLL;
/// Length of the longest `Status`.
pub const MAX_STATUS_WORDS: usize = 20 + MAX_REPORTS_PER_STATUS;
/// Index of the sequence number in every message.
pub const SEQUENCE_WORD_INDEX: usize = 3;
/// The low bits of a blast ID that a report carries.
pub const REPORT_ID_MASK: u16 = 0x0FFF;
/// The unit of `Blast::delay`.
pub const DELAY_UNIT_US: u32 = 10;

const HELLO: u16 = 1;
const POLL: u16 = 2;
const STATUS: u16 = 3;
const NO_VALVE: u16 = 0xFFFF;
/// Bits of the flags word of a poll.
const AIR_FLAG: u16 = 1;
const FEED_FLAG: u16 = 1 << 1;
const PRODUCT_OK_FLAG: u16 = 1 << 2;

/// Bits of `Status::inputs`. Each interlock is active high, so that a broken wire reads as a fault.
pub mod input {
    /// The air pressure is sufficient.
    pub const AIR_PRESSURE: u16 = 1;
    /// The belt drive is running.
    pub const BELT_RUNNING: u16 = 1 << 1;
    /// The lamp is on.
    pub const LAMP: u16 = 1 << 2;
    /// No bin is full.
    pub const BIN_NOT_FULL: u16 = 1 << 3;
    /// The level of the slot sensor. Each rising edge is one slot.
    pub const SLOT_PULSE: u16 = 1 << 4;
}

/// The words of one encoded message.
pub type MessageWords = Vec<u16, MAX_REQUEST_WORDS>;

/// Why a message could not be decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecodeError {
    /// The message uses another protocol version, given here.
    Version(u16),
    /// The message is truncated, of the wrong kind, or has too many list items.
    Malformed,
}

/// A message from the host to the board.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// Session ID, chosen by the host.
    pub session: u16,
    /// Wrapping sequence number. The board applies a poll only if this has increased.
    pub sequence: u16,
    /// The request's content.
    pub body: Body,
}

/// The content of a `Request`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box it in")]
pub enum Body {
    /// Opens a new session.
    Hello(SessionSettings),
    /// Renews the lease, sets the outputs and delivers blasts.
    Poll(Poll),
}

/// Parameters that are fixed for the duration of a session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SessionSettings {
    /// Whether blast positions are encoder counts. Otherwise they are board microseconds.
    pub encoder: bool,
    /// Maximum duration of a lease.
    pub watchdog_ms: u16,
    /// Maximum long-term duty cycle of a valve. 1000 disables the limit.
    pub duty_permille: u16,
    /// Maximum time that a cold valve may stay open.
    pub burst_ms: u16,
    /// The belt counts as stopped when the encoder has not advanced for this long.
    pub stall_ms: u16,
}

/// The output states that the host requests while the lease is valid.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutputCommand {
    /// Enables blasts. While `false`, every blast is dropped and reported as `Refused`.
    pub air: bool,
    /// The feed permit.
    pub feed: bool,
    /// The `product_ok` signal.
    pub product_ok: bool,
    /// A valve to hold open, for maintenance.
    pub test_valve: Option<u16>,
}

/// The host's periodic request.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Poll {
    /// Board time at which `output_command` expires.
    pub lease_us: u32,
    /// The requested outputs.
    pub output_command: OutputCommand,
    /// Wrapping count of this session's reports that the host has received.
    pub acknowledged_report_count: u16,
    /// ID of `blasts[0]`. The IDs of the others are consecutive.
    pub first_blast: u16,
    /// Blasts to queue. Those that the board already has are ignored.
    pub blasts: Vec<Blast, MAX_BLASTS_PER_POLL>,
}

/// A blast, with positions in encoder counts or board microseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Blast {
    /// Index of the first valve to open.
    pub first_valve: u8,
    /// Index of the last valve to open, inclusive.
    pub last_valve: u8,
    /// Position at which the valves open.
    pub open: u32,
    /// A blast that has not started by this position is dropped as `Late`.
    pub latest_open: u32,
    /// Position at which the valves close.
    pub close: u32,
    /// Delay of both edges after their position is reached, in `DELAY_UNIT_US`, for the seed's
    /// flight.
    pub delay: u16,
}

/// How a blast ended. The discriminant is the code in the status message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlastOutcome {
    /// The valves opened in time, and stayed open until `close`.
    Fired = 0,
    /// The blast could not start in time.
    Late = 1,
    /// One of the valves was at its duty limit.
    Hot = 2,
    /// The air was off, or the board has no such valve.
    Refused = 3,
}

/// The outcome of one blast.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlastReport {
    /// Blast ID. Only the bits in `REPORT_ID_MASK` are transmitted.
    pub blast: u16,
    /// How the blast ended.
    pub outcome: BlastOutcome,
}

/// The latest rising edge of the slot pulse.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pulse {
    /// Wrapping count of rising edges.
    pub count: u16,
    /// Board time of the edge.
    pub time_us: u32,
    /// Encoder count at the edge.
    pub encoder: u32,
}

/// The board's response to a `Request`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Status {
    /// Session ID, copied from the request.
    pub session: u16,
    /// Sequence number, copied from the request.
    pub sequence: u16,
    /// Whether `session` is the board's current session, and its lease has not expired.
    pub live: bool,
    /// Number of valves on the board.
    pub valve_count: u16,
    /// Board time at which the sensors were sampled.
    pub now_us: u32,
    /// The wrapping encoder count.
    pub encoder: u32,
    /// The latest slot pulse.
    pub pulse: Pulse,
    /// Mask of `input` bits.
    pub inputs: u16,
    /// All blasts with an earlier ID have been queued.
    pub next_blast: u16,
    /// Number of additional blasts that the board can queue.
    pub free_slots: u16,
    /// Wrapping count of the session's reports before `reports[0]`.
    pub first_report: u16,
    /// The oldest unacknowledged reports.
    pub reports: Vec<BlastReport, MAX_REPORTS_PER_STATUS>,
}

impl Request {
    /// Encodes the request as words.
    pub fn encode(&self) -> MessageWords {
        let kind = if matches!(self.body, Body::Hello(_)) { HELLO } else { POLL };
        let mut words = MessageWords::from_iter([kind, VERSION, self.session, self.sequence]);
        match &self.body {
            Body::Hello(settings) => {
                words.extend([
                    settings.encoder.into(),
                    settings.watchdog_ms,
                    settings.duty_permille,
                    settings.burst_ms,
                    settings.stall_ms,
                ]);
            }
            Body::Poll(poll) => {
                let OutputCommand { air, feed, product_ok, test_valve } = poll.output_command;
                let flags = (u16::from(air) * AIR_FLAG)
                    | (u16::from(feed) * FEED_FLAG)
                    | (u16::from(product_ok) * PRODUCT_OK_FLAG);
                words.extend(split_into_words(poll.lease_us));
                words.extend([
                    flags,
                    test_valve.unwrap_or(NO_VALVE),
                    poll.acknowledged_report_count,
                ]);
                words.extend([poll.first_blast, saturating_len(&poll.blasts)]);
                for blast in &poll.blasts {
                    words.extend([u16::from_be_bytes([blast.first_valve, blast.last_valve])]);
                    words.extend(
                        [blast.open, blast.latest_open, blast.close]
                            .into_iter()
                            .flat_map(split_into_words),
                    );
                    words.extend([blast.delay]);
                }
            }
        }
        words
    }

    /// Decodes a request. Words after the end of the message are ignored.
    pub fn decode(words: &[u16]) -> Result<Self, DecodeError> {
        let mut reader = WordReader(words.iter());
        let kind = reader.read_header()?;
        let session = reader.read_u16()?;
        let sequence = reader.read_u16()?;
        let body = match kind {
            HELLO => Body::Hello(SessionSettings {
                encoder: reader.read_u16()? != 0,
                watchdog_ms: reader.read_u16()?,
                duty_permille: reader.read_u16()?,
                burst_ms: reader.read_u16()?,
                stall_ms: reader.read_u16()?,
            }),
            POLL => Body::Poll(reader.read_poll()?),
            _ => return Err(DecodeError::Malformed),
        };
        Ok(Self { session, sequence, body })
    }
}

impl Status {
    /// Encodes the status as words.
    pub fn encode(&self) -> MessageWords {
        let mut words = MessageWords::from_iter([STATUS, VERSION, self.session, self.sequence]);
        words.extend([self.live.into(), self.valve_count]);
        words.extend(
            [self.now_us, self.encoder, self.pulse.time_us, self.pulse.encoder]
                .into_iter()
                .flat_map(split_into_words),
        );
        words.extend([self.pulse.count, self.inputs, self.next_blast, self.free_slots]);
        words.extend([self.first_report, saturating_len(&self.reports)]);
        let encode_report =
            |report: &BlastReport| (report.outcome as u16) << 12 | report.blast & REPORT_ID_MASK;
        words.extend(self.reports.iter().map(encode_report));
        words
    }

    /// Decodes a status. An unknown outcome code is read as `Refused`.
    pub fn decode(words: &[u16]) -> Result<Self, DecodeError> {
        let mut reader = WordReader(words.iter());
        if reader.read_header()? != STATUS {
            return Err(DecodeError::Malformed);
        }
        Ok(Self {
            session: reader.read_u16()?,
            sequence: reader.read_u16()?,
            live: reader.read_u16()? != 0,
            valve_count: reader.read_u16()?,
            now_us: reader.read_u32()?,
            encoder: reader.read_u32()?,
            pulse: Pulse {
                time_us: reader.read_u32()?,
                encoder: reader.read_u32()?,
                count: reader.read_u16()?,
            },
            inputs: reader.read_u16()?,
            next_blast: reader.read_u16()?,
            free_slots: reader.read_u16()?,
            first_report: reader.read_u16()?,
            reports: reader.read_list(|reader| {
                let word = reader.read_u16()?;
                let known_outcome = [BlastOutcome::Fired, BlastOutcome::Late, BlastOutcome::Hot]
                    .get(usize::from(word >> 12));
                Ok(BlastReport {
                    blast: word & REPORT_ID_MASK,
                    outcome: *known_outcome.unwrap_or(&BlastOutcome::Refused),
                })
            })?,
        })
    }
}

/// Splits `value` into `[high word, low word]`.
fn split_into_words(value: u32) -> [u16; 2] {
    let [byte_3, byte_2, byte_1, byte_0] = value.to_be_bytes();
    [u16::from_be_bytes([byte_3, byte_2]), u16::from_be_bytes([byte_1, byte_0])]
}

pub(crate) fn saturating_len<T>(items: &[T]) -> u16 {
    items.len().try_into().unwrap_or(u16::MAX)
}

struct WordReader<'a>(core::slice::Iter<'a, u16>);

impl WordReader<'_> {
    /// Checks the version and returns the message kind. Every protocol version starts with both.
    fn read_header(&mut self) -> Result<u16, DecodeError> {
        match (self.read_u16()?, self.read_u16()?) {
            (kind, VERSION) => Ok(kind),
            (_, version) => Err(DecodeError::Version(version)),
        }
    }

    fn read_u16(&mut self) -> Result<u16, DecodeError> {
        self.0.next().copied().ok_or(DecodeError::Malformed)
    }

    fn read_u32(&mut self) -> Result<u32, DecodeError> {
        Ok(u32::from(self.read_u16()?) << 16 | u32::from(self.read_u16()?))
    }

    fn read_poll(&mut self) -> Result<Poll, DecodeError> {
        let lease_us = self.read_u32()?;
        let flags = self.read_u16()?;
        let test_valve = self.read_u16()?;
        Ok(Poll {
            lease_us,
            output_command: OutputCommand {
                air: flags & AIR_FLAG != 0,
                feed: flags & FEED_FLAG != 0,
                product_ok: flags & PRODUCT_OK_FLAG != 0,
                test_valve: (test_valve != NO_VALVE).then_some(test_valve),
            },
            acknowledged_report_count: self.read_u16()?,
            first_blast: self.read_u16()?,
            blasts: self.read_list(Self::read_blast)?,
        })
    }

    fn read_blast(&mut self) -> Result<Blast, DecodeError> {
        let [first_valve, last_valve] = self.read_u16()?.to_be_bytes();
        Ok(Blast {
            first_valve,
            last_valve,
            open: self.read_u32()?,
            latest_open: self.read_u32()?,
            close: self.read_u32()?,
            delay: self.read_u16()?,
        })
    }

    fn read_list<T, const N: usize>(
        &mut self,
        read_item: impl Fn(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T, N>, DecodeError> {
        let mut items = Vec::new();
        for _ in 0..self.read_u16()? {
            items.push(read_item(self)?).map_err(|_| DecodeError::Malformed)?;
        }
        Ok(items)
    }
}
