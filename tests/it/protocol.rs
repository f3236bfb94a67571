//! The wire protocol, the board logic, and the files generated from them.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use firmware_interface::frame::{self, Receiver};
use firmware_interface::message::{
    Blast, BlastOutcome, BlastReport, Body, DecodeError, MessageWords, OutputCommand, Poll, Pulse,
    Request, SessionSettings, Status, input,
};
use firmware_interface::{Board, Outputs, QUEUE_CAPACITY, Sensors};

use crate::support::TestWorkspace;

/// Compares the file `name` with `text`. With `UPDATE_PUBLISHED=1`, rewrites the file first.
fn assert_generated_file_is_current(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("firmware-interface").join(name);
    if env::var_os("UPDATE_PUBLISHED").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), text, "{name} is out of date");
}

#[test]
fn the_published_register_map_is_the_servers_own() {
    assert_generated_file_is_current(
        "plc/registers.csv",
        &seedsort_server::integration::plc::render_register_map(),
    );
}

const SETTINGS: SessionSettings = SessionSettings {
    encoder: true,
    watchdog_ms: 80,
    duty_permille: 500,
    burst_ms: 40,
    stall_ms: 20,
};
const AIR_AND_FEED: OutputCommand =
    OutputCommand { air: true, feed: true, product_ok: false, test_valve: None };

fn build_test_vectors() -> Vec<(&'static str, MessageWords)> {
    let blast = Blast {
        first_valve: 3,
        last_valve: 5,
        open: 0xFFFF_FFF0,
        latest_open: 40,
        close: 144,
        delay: 1500,
    };
    let poll = |count| {
        let blasts = std::iter::repeat_n(blast, count).collect();
        let body = Body::Poll(Poll {
            lease_us: 1_080_000,
            output_command: AIR_AND_FEED,
            acknowledged_report_count: 7,
            first_blast: 65_535,
            blasts,
        });
        Request { session: 258, sequence: 2, body }.encode()
    };
    let status = Status {
        session: 258,
        sequence: 2,
        live: true,
        valve_count: 32,
        now_us: 1_000_400,
        encoder: 4_294_967_000,
        pulse: Pulse { count: 9, time_us: 990_000, encoder: 4_294_966_900 },
        inputs: 13,
        next_blast: 1,
        free_slots: 124,
        first_report: 7,
        reports: [
            BlastReport { blast: 0x0FFE, outcome: BlastOutcome::Fired },
            BlastReport { blast: 0x0FFF, outcome: BlastOutcome::Hot },
        ]
        .into(),
    };
    assert_eq!(Status::decode(&status.encode()), Ok(status.clone()));
    let hello = Request { session: 258, sequence: 1, body: Body::Hello(SETTINGS) }.encode();
    vec![
        ("hello", hello),
        ("poll", poll(2)),
        ("longest-poll", poll(12)),
        ("status", status.encode()),
    ]
}

#[test]
fn the_c_header_reads_the_published_vectors() {
    let mut text =
        "# Each message as its 16-bit words, and as its frame on a serial line, in hexadecimal.\n\
                    # The last frame has one bit changed, and must be refused.\n"
            .to_owned();
    let hex = |frame: &[u8]| frame.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    for (name, words) in build_test_vectors() {
        let hex_words: Vec<_> = words.iter().map(|word| format!("{word:04x}")).collect();
        writeln!(
            text,
            "\nwords {name} {}\nframe {name} {}",
            hex_words.join(" "),
            hex(&frame::encode(&words))
        )
        .unwrap();
    }
    let mut corrupt = frame::encode(&build_test_vectors()[0].1);
    corrupt[7] ^= 4;
    writeln!(text, "\nframe damaged {}", hex(&corrupt)).unwrap();
    assert_generated_file_is_current("c/vectors.txt", &text);

    let (workspace, root) = (TestWorkspace::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let flags = "-std=c99 -Wall -Wextra -Wconversion -pedantic -Werror -Ifirmware-interface/c tests/peers/read_vectors.c -o";
    assert!(
        Command::new("cc")
            .current_dir(root)
            .args(flags.split(' '))
            .arg(workspace.path("read"))
            .status()
            .unwrap()
            .success()
    );
    let vectors = fs::File::open(root.join("firmware-interface/c/vectors.txt")).unwrap();
    assert_eq!(
        String::from_utf8(
            Command::new(workspace.path("read")).stdin(vectors).output().unwrap().stdout
        )
        .unwrap(),
        "hello 258 1 1 80 500 40 20\n\
         poll 258 2 1080000 3 65535 7 65535 2 773 4294967280 40 144 1500\n\
         longest-poll 258 2 1080000 3 65535 7 65535 12 773 4294967280 40 144 1500\n\
         status 258 2 1 32 1000400 4294967000 990000 4294966900 9 13 1 124 7 2\n\
         damaged is refused\n"
    );
}

#[test]
fn the_receiver_resynchronizes_after_noise_and_drops_corrupt_frames() {
    let (mut rng, mut receiver, vectors) =
        (fastrand::Rng::with_seed(0), Receiver::default(), build_test_vectors());
    for _ in 0..5000 {
        let words = &vectors[rng.usize(..vectors.len())].1;
        let (mut corrupt, noise): (_, Vec<_>) =
            (frame::encode(words), (0..rng.usize(..400)).map(|_| rng.u8(..)).collect());
        let index = rng.usize(1..corrupt.len() - 1);
        corrupt[index] ^= rng.u8(1..);
        let stream = [&corrupt, &noise[..], &frame::encode(words)].concat();
        assert_eq!(
            stream.iter().filter_map(|&byte| receiver.push(byte)).collect::<Vec<_>>(),
            std::slice::from_ref(words)
        );
    }
}

/// An 8-valve board with a live session. Each step advances its clock by 100 us.
struct BoardHarness {
    board: Board,
    sensors: Sensors,
    outputs: Outputs,
    sequence: u16,
}

impl BoardHarness {
    fn new() -> Self {
        let sensors = Sensors::default();
        let mut harness = Self {
            board: Board::new(8, sensors),
            sensors,
            outputs: Outputs::default(),
            sequence: 0,
        };
        assert!(harness.send(1, 0, Body::Hello(SETTINGS)).live);
        harness
    }

    fn send(&mut self, session: u16, sequence: u16, body: Body) -> Status {
        Status::decode(
            &self.board.handle_request(&Request { session, sequence, body }.encode()).unwrap(),
        )
        .unwrap()
    }

    /// Each blast is `(valve, [open, last_chance, close])`.
    fn poll(&mut self, first_blast: u16, blasts: &[(u8, [u32; 3])]) -> Status {
        let blast = |&(valve, [open, last_chance, close]): &(u8, [u32; 3])| Blast {
            first_valve: valve,
            last_valve: valve,
            open,
            latest_open: last_chance,
            close,
            delay: 0,
        };
        let poll = Poll {
            lease_us: self.sensors.now_us + 1_000_000,
            output_command: AIR_AND_FEED,
            acknowledged_report_count: 0,
            first_blast,
            blasts: blasts.iter().map(blast).collect(),
        };
        self.sequence += 1;
        self.send(1, self.sequence, Body::Poll(poll))
    }

    /// Returns the bit mask of the valves that are open after the last step.
    fn run_steps(&mut self, step_count: u32, counts_per_step: u32) -> u32 {
        for _ in 0..step_count {
            self.sensors.now_us += 100;
            self.sensors.encoder += counts_per_step;
            self.outputs = self.board.step(self.sensors);
        }
        self.outputs.valves.0[0]
    }

    fn poll_outcomes(&mut self) -> Vec<(u16, BlastOutcome)> {
        self.poll(0, &[]).reports.iter().map(|report| (report.blast, report.outcome)).collect()
    }
}

#[test]
fn a_board_fires_each_blast_once_and_drops_late_or_invalid_blasts() {
    let mut harness = BoardHarness::new();
    harness.run_steps(50, 1);
    let blasts = [(0, [10, 40, 90]), (1, [60, 70, 80]), (8, [60, 70, 80])];
    assert_eq!(
        (
            harness.poll(0, &blasts[..2]).next_blast,
            harness.poll(0, &blasts).next_blast,
            harness.poll(9, &blasts).next_blast
        ),
        (2, 3, 3)
    );
    assert_eq!(
        [
            harness.run_steps(9, 1),
            harness.run_steps(1, 1),
            harness.run_steps(19, 1),
            harness.run_steps(1, 1)
        ],
        [0, 2, 2, 0]
    );
    assert_eq!(
        harness.poll_outcomes(),
        [(0, BlastOutcome::Late), (2, BlastOutcome::Refused), (1, BlastOutcome::Fired)]
    );
}

#[test]
fn an_expired_lease_turns_all_outputs_off_until_a_new_session() {
    let mut harness = BoardHarness::new();
    harness.poll(0, &[(0, [700, 800, 900])]);
    assert!(harness.run_steps(799, 1) == 1 && harness.outputs.feed);
    harness.run_steps(1, 1);
    assert_eq!(harness.outputs, Outputs::default());
    assert!(!harness.poll(1, &[]).live && !harness.send(1, 99, Body::Hello(SETTINGS)).live);
    harness.run_steps(1, 1);
    assert_eq!(harness.outputs, Outputs::default());
    assert!(harness.send(2, 0, Body::Hello(SETTINGS)).live && !harness.poll(0, &[]).live);
}

#[test]
fn an_out_of_order_poll_is_ignored() {
    let mut harness = BoardHarness::new();
    harness.send(1, 5, Body::Poll(Poll { lease_us: 50_000, ..Poll::default() }));
    harness.send(
        1,
        4,
        Body::Poll(Poll { lease_us: 50_000, output_command: AIR_AND_FEED, ..Poll::default() }),
    );
    harness.run_steps(1, 1);
    assert!(!harness.outputs.feed);
}

#[test]
fn a_valve_at_its_duty_limit_closes_and_fires_again_after_recovery() {
    let mut harness = BoardHarness::new();
    harness.poll(0, &[(0, [1, 10, 600]), (0, [450, 460, 470]), (0, [600, 610, 620])]);
    assert_eq!(
        [
            harness.run_steps(400, 1),
            harness.run_steps(5, 1),
            harness.run_steps(50, 1),
            harness.run_steps(150, 1),
            harness.run_steps(50, 1)
        ],
        [1, 0, 0, 1, 0]
    );
    assert_eq!(
        harness.poll_outcomes(),
        [(0, BlastOutcome::Hot), (1, BlastOutcome::Hot), (2, BlastOutcome::Fired)]
    );
}

#[test]
fn a_valve_closes_while_the_belt_is_stopped_and_its_blast_resumes() {
    let mut harness = BoardHarness::new();
    harness.poll(0, &[(2, [10, 20, 40])]);
    assert_eq!(
        [
            harness.run_steps(15, 1),
            harness.run_steps(199, 0),
            harness.run_steps(1, 0),
            harness.run_steps(300, 0),
            harness.run_steps(1, 1),
            harness.run_steps(24, 1)
        ],
        [4, 4, 0, 0, 4, 0]
    );
    assert_eq!(harness.poll_outcomes(), [(0, BlastOutcome::Fired)]);
}

#[test]
fn a_full_queue_accepts_no_blast_and_loses_no_report() {
    let mut harness = BoardHarness::new();
    let accepted_count =
        (0..12).fold(0, |next, _| harness.poll(next, &[(0, [5, 6, 7]); 12]).next_blast);
    harness.run_steps(10, 1);
    assert_eq!(
        (
            usize::from(accepted_count),
            harness.poll(accepted_count, &[(0, [50, 60, 70])]).free_slots
        ),
        (QUEUE_CAPACITY, 0)
    );
    let status = harness.send(
        1,
        99,
        Body::Poll(Poll { lease_us: 50_000, acknowledged_report_count: 120, ..Poll::default() }),
    );
    assert_eq!((status.free_slots, status.first_report, status.reports.len()), (120, 120, 8));
}

#[test]
fn the_slot_pulse_is_debounced() {
    let mut harness = BoardHarness::new();
    for (step_count, level) in [(50, 0), (1, 1), (1, 0), (50, 1), (1, 0), (1, 1), (50, 0), (1, 1)] {
        harness.sensors.inputs = level * input::SLOT_PULSE;
        harness.run_steps(step_count, 1);
    }
    assert_eq!(harness.poll(0, &[]).pulse, Pulse { count: 2, time_us: 15_500, encoder: 155 });
}

#[test]
fn random_messages_are_safe_and_a_version_mismatch_returns_the_board_version() {
    let (mut harness, mut rng, vectors) =
        (BoardHarness::new(), fastrand::Rng::with_seed(0), build_test_vectors());
    assert_eq!(Status::decode(&[3, 2, 0, 0]), Err(DecodeError::Version(2)));
    assert_eq!(harness.board.handle_request(&[1, 2]).unwrap()[..2], [3, 1]);
    for _ in 0..20_000 {
        let mut words = vectors[rng.usize(..3)].1.clone();
        words[3] = rng.u16(..);
        for _ in 0..rng.usize(..4) {
            let index = rng.usize(..words.len());
            words[index] = rng.u16(..) >> rng.u32(..16);
        }
        harness.board.handle_request(&words[..words.len() - rng.usize(..2)]);
        assert!(harness.run_steps(1, rng.u32(..3)) < 1 << 8);
    }
}
