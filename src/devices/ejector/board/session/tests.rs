//! Runs a session against the firmware's logic, over a link that the test controls.

use fastrand::Rng;
use firmware_interface::{Board, DutyLimit, Outputs, Sensors};

use super::*;
use crate::ejector::board::{BOARD_SCAN_PERIOD, compute_link_timing};

const VALVE_COUNT: usize = 64;
const WATCHDOG_MS: u32 = 100;
/// The board's clock wraps 0.2 s into each test.
const INITIAL_CLOCK_US: u32 = u32::MAX - 200_000;
/// The belt moves 1 mm per ms, so a position in mm equals its time in ms.
const MOTION: Motion = Motion { time: HostTime::ZERO, position: Position(0.0), speed_mm_s: 1000.0 };

/// One direction of a link that drops, duplicates and reorders messages.
struct TestLink {
    rng: Rng,
    drop_fraction: f64,
    messages: Vec<MessageWords>,
}

impl TestLink {
    /// Sends `messages`, and returns those that arrive in this step.
    fn transfer(&mut self, messages: Vec<MessageWords>) -> Vec<MessageWords> {
        for words in messages {
            for _ in 0..self.rng.u8(1..=2) {
                if self.rng.f64() >= self.drop_fraction {
                    self.messages.push(words.clone());
                }
            }
        }
        self.rng.shuffle(&mut self.messages);
        self.messages.extract_if(.., |_| self.rng.f64() < 0.6).collect()
    }
}

struct Fixture {
    session: Session,
    board: Board,
    to_board: TestLink,
    to_host: TestLink,
    output_command: OutputCommand,
    now_ms: u32,
}

impl Fixture {
    /// Returns a fixture with an active session and air enabled.
    fn connect(seed: u64) -> Self {
        let config = BoardConfig {
            valve_count: VALVE_COUNT,
            expected_device_valve_count: None,
            encoder_counts_per_mm: None,
            max_speed_mm_s: MOTION.speed_mm_s,
            send_ahead_time: Duration::from_millis(60),
            watchdog_timeout: Duration::from_millis(WATCHDOG_MS.into()),
            duty_limit: DutyLimit { permille: 1000, burst_ms: 0 },
        };
        let mut session = Session::new(config, 1);
        session.restart(
            config.watchdog_timeout,
            compute_link_timing(Duration::from_millis(2), BOARD_SCAN_PERIOD),
        );
        let make_link =
            |seed| TestLink { rng: Rng::with_seed(seed), drop_fraction: 0.4, messages: Vec::new() };
        let sensors = Sensors { now_us: INITIAL_CLOCK_US, ..Sensors::default() };
        let mut fixture = Self {
            session,
            board: Board::new(az::cast(VALVE_COUNT), sensors),
            to_board: make_link(seed),
            to_host: make_link(!seed),
            output_command: OutputCommand { air: true, feed: true, ..OutputCommand::default() },
            now_ms: 0,
        };
        fixture.run_for(50);
        assert!(fixture.session.is_active(), "seed {seed}");
        fixture
    }

    /// Advances by 1 ms, in which the host sends one request.
    fn step(&mut self) -> Outputs {
        self.now_ms += 1;
        let now = HostTime::ZERO + Duration::from_millis(self.now_ms.into());
        let now_us = INITIAL_CLOCK_US.wrapping_add(1000 * self.now_ms);
        let outputs = self.board.step(Sensors { now_us, ..Sensors::default() });
        let setpoint =
            EjectorSetpoint { output_command: self.output_command, motion: MOTION, issued_at: now };
        let requests = self.to_board.transfer(vec![self.session.build_request(&setpoint, now)]);
        let replies = requests.iter().filter_map(|words| self.board.handle_request(words));
        for words in self.to_host.transfer(replies.collect()) {
            self.session.handle_reply(&words, now);
        }
        outputs
    }

    /// Advances by `duration_ms`, and returns the final outputs.
    fn run_for(&mut self, duration_ms: u32) -> Outputs {
        for _ in 1..duration_ms {
            self.step();
        }
        self.step()
    }

    /// Queues a blast of 10 ms on `valve`, whose index is also the blast's ID.
    fn enqueue_blast(&mut self, valve: usize, open_ms: u32) {
        let open = Position(open_ms.into());
        self.session.enqueue_blast(Blast {
            id: BlastId(valve as u64),
            valves: valve..valve + 1,
            open,
            latest_open: open + 5.0,
            close: open + 10.0,
            offset_s: 0.0,
        });
    }

    /// Returns all reports so far, in order of blast ID.
    fn list_reports(&self) -> Vec<BlastReport> {
        let mut reports = Vec::new();
        for event in &self.session.events {
            if let EjectorEvent::Report(report) = event {
                reports.push(*report);
            }
        }
        reports.sort_by_key(|report| report.blast.0);
        reports
    }

    fn count_link_failures(&self) -> usize {
        self.session
            .events
            .iter()
            .filter(|event| matches!(event, EjectorEvent::LinkDown(_)))
            .count()
    }
}

#[test]
fn every_blast_fires_once_and_on_time_over_a_lossy_link() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let mut fixture = Fixture::connect(seed);
        let open_times_ms: Vec<_> = (0..VALVE_COUNT).map(|_| rng.u32(150..300)).collect();
        for (valve, &open_ms) in open_times_ms.iter().enumerate() {
            fixture.enqueue_blast(valve, open_ms);
        }
        let mut on_times_ms = [0; VALVE_COUNT];
        while fixture.now_ms < 400 {
            let outputs = fixture.step();
            for valve in (0..VALVE_COUNT).filter(|&valve| outputs.valves.contains(valve)) {
                let permitted_ms = open_times_ms[valve] - 1..=open_times_ms[valve] + 11;
                assert!(permitted_ms.contains(&fixture.now_ms), "seed {seed}, valve {valve}");
                on_times_ms[valve] += 1;
            }
        }
        // Each edge is quantised to the step of 1 ms.
        assert!(on_times_ms.iter().all(|ms| (9..=11).contains(ms)), "seed {seed}: {on_times_ms:?}");
        let expected: Vec<_> = (0..VALVE_COUNT as u64)
            .map(|id| BlastReport { blast: BlastId(id), fired: true })
            .collect();
        assert_eq!(fixture.list_reports(), expected, "seed {seed}");
        assert_eq!(fixture.count_link_failures(), 0, "seed {seed}");
    }
}

#[test]
fn an_outage_fails_every_blast_and_keeps_outputs_off_until_an_all_off_command() {
    for seed in 0..10 {
        let mut fixture = Fixture::connect(seed);
        fixture.enqueue_blast(0, 100);
        fixture.enqueue_blast(1, 1000);
        assert!(fixture.run_for(30).feed, "seed {seed}");

        fixture.to_board.drop_fraction = 1.0;
        assert_eq!(fixture.run_for(WATCHDOG_MS + 30), Outputs::default(), "seed {seed}");
        assert_eq!(fixture.count_link_failures(), 1, "seed {seed}");
        let expected = [0, 1].map(|id| BlastReport { blast: BlastId(id), fired: false });
        assert_eq!(fixture.list_reports(), expected, "seed {seed}");

        fixture.to_board.drop_fraction = 0.0;
        assert_eq!(fixture.run_for(50), Outputs::default(), "seed {seed}");
        assert!(fixture.session.is_active(), "seed {seed}");

        let feed_command = std::mem::take(&mut fixture.output_command);
        fixture.step();
        fixture.output_command = feed_command;
        assert!(fixture.run_for(30).feed, "seed {seed}");
    }
}
