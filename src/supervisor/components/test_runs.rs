//! Test runs: timed feeds that are not counted in the lot, for training samples and lane tests.

use std::time::Duration;

use seedsort_core::error::{Result, bail};
use seedsort_core::pipeline::RecipeStages;
use seedsort_core::sorting::Lanes;
use seedsort_core::units::{HostTime, Position};

use crate::{HistoryEvent, State, TestRunKind};

struct ActiveTestRun {
    purpose: Purpose,
    feed_duration: Duration,
    /// End of the feed. Set when the feed begins.
    feed_until: Option<HostTime>,
    /// Whether the feeder ran for all of `feed_duration`.
    is_fully_fed: bool,
    actor: String,
}

enum Purpose {
    Sample { saved_stages: Box<RecipeStages> },
    LaneTest { initial_lanes: Lanes },
}

/// The test run in progress, and what earlier ones have left.
#[derive(Default)]
pub(crate) struct TestRuns {
    active: Option<ActiveTestRun>,
    /// Position up to which the belt may carry seed from a test run that ended early.
    residual_seed_to: Option<Position>,
    /// Results of lane tests, until `drain_history_events`.
    history_events: Vec<HistoryEvent>,
}

impl TestRuns {
    pub(crate) fn get_active_kind(&self) -> Option<TestRunKind> {
        self.active.as_ref().map(|test_run| match test_run.purpose {
            Purpose::Sample { .. } => TestRunKind::Sample,
            Purpose::LaneTest { .. } => TestRunKind::LaneTest,
        })
    }

    pub(crate) fn is_active(&self) -> bool {
        self.active.is_some()
    }

    pub(crate) fn is_sampling(&self) -> bool {
        self.get_active_kind() == Some(TestRunKind::Sample)
    }

    /// Returns whether the belt may carry seed of a test run, which is neither lot nor product.
    pub(crate) fn has_seed_on_belt(&self) -> bool {
        self.is_active() || self.residual_seed_to.is_some()
    }

    pub(crate) fn check_inactive(&self) -> Result<()> {
        if self.is_active() {
            bail!(
                InvalidState,
                "a sample or a lane test is under way",
                "wait for it, or stop the line"
            );
        }
        Ok(())
    }

    /// Begins a sample that feeds for `seconds`. `finish` returns `saved_stages`.
    pub(crate) fn begin_sample(&mut self, seconds: f64, saved_stages: RecipeStages) {
        self.begin(Purpose::Sample { saved_stages: Box::new(saved_stages) }, seconds);
    }

    /// Begins a lane test that feeds for `seconds`. `lanes` are the pipeline's running totals.
    pub(crate) fn begin_lane_test(&mut self, seconds: f64, lanes: &Lanes) {
        self.begin(Purpose::LaneTest { initial_lanes: lanes.clone() }, seconds);
    }

    /// Records `actor` as the initiator of the active test run, unless it already has one.
    pub(crate) fn set_actor(&mut self, actor: &str) {
        if let Some(test_run) = &mut self.active
            && test_run.actor.is_empty()
        {
            actor.clone_into(&mut test_run.actor);
        }
    }

    /// Times the feed. Returns whether the line must stop: the feed duration has elapsed, or the
    /// test run was interrupted and must not resume automatically.
    #[must_use]
    pub(crate) fn update_feed(
        &mut self,
        state: State,
        is_in_maintenance: bool,
        now: HostTime,
    ) -> bool {
        let Some(test_run) = &mut self.active else { return false };
        if state == State::Execute {
            let feed_until = *test_run.feed_until.get_or_insert(now + test_run.feed_duration);
            test_run.is_fully_fed = now >= feed_until;
        }
        let is_interrupted =
            matches!(state, State::Holding | State::Held | State::Suspending | State::Suspended);
        let has_left_maintenance =
            matches!(test_run.purpose, Purpose::LaneTest { .. }) && !is_in_maintenance;
        is_interrupted || test_run.is_fully_fed || has_left_maintenance
    }

    /// Ends the active test run in `state`, with its seed on the belt up to `loaded_to`. Queues the
    /// result of a lane test, or returns the stages to restore after a sample.
    pub(crate) fn finish(
        &mut self,
        state: State,
        loaded_to: Option<Position>,
        lanes: &Lanes,
    ) -> Option<RecipeStages> {
        let ActiveTestRun { purpose, is_fully_fed, actor, .. } = self.active.take()?;
        self.residual_seed_to = loaded_to;
        match purpose {
            Purpose::Sample { saved_stages } => Some(*saved_stages),
            Purpose::LaneTest { initial_lanes } => {
                self.history_events.push(HistoryEvent::LaneTest {
                    actor,
                    lanes: lanes.delta_since(&initial_lanes),
                    is_complete: is_fully_fed && state == State::Stopped && loaded_to.is_none(),
                });
                None
            }
        }
    }

    pub(crate) fn residual_seed_to(&self) -> Option<Position> {
        self.residual_seed_to
    }

    pub(crate) fn clear_residual_seed(&mut self) {
        self.residual_seed_to = None;
    }

    pub(crate) fn drain_history_events(&mut self) -> impl Iterator<Item = HistoryEvent> {
        self.history_events.drain(..)
    }

    fn begin(&mut self, purpose: Purpose, seconds: f64) {
        self.active = Some(ActiveTestRun {
            purpose,
            feed_duration: Duration::from_secs_f64(seconds),
            feed_until: None,
            is_fully_fed: false,
            actor: String::new(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_lanes(kernel_count: u64) -> Lanes {
        let mut lanes = Lanes::new(1);
        lanes.0[0].kernels = kernel_count;
        lanes
    }

    fn begin_lane_test() -> TestRuns {
        let mut test_runs = TestRuns::default();
        test_runs.begin_lane_test(2.0, &create_lanes(10));
        test_runs
    }

    #[test]
    fn the_feed_is_timed_from_execute_and_the_result_has_only_its_own_kernels() {
        let mut test_runs = begin_lane_test();
        test_runs.set_actor("first");
        test_runs.set_actor("second");
        for (state, seconds, must_stop) in [
            (State::Starting, 0.0, false),
            (State::Execute, 5.0, false),
            (State::Execute, 6.9, false),
            (State::Execute, 7.0, true),
        ] {
            let now = HostTime::from_seconds(seconds);
            assert_eq!(test_runs.update_feed(state, true, now), must_stop, "at {seconds} s");
        }
        test_runs.finish(State::Stopped, None, &create_lanes(25));
        assert!(!test_runs.has_seed_on_belt());
        let events: Vec<_> = test_runs.drain_history_events().collect();
        let [HistoryEvent::LaneTest { actor, lanes, is_complete: true }] = &events[..] else {
            panic!("{events:?}")
        };
        assert_eq!(actor, "first");
        assert_eq!(*lanes, create_lanes(15));
    }

    #[test]
    fn an_interrupted_lane_test_stops_is_incomplete_and_leaves_seed() {
        for (state, is_in_maintenance) in
            [(State::Holding, true), (State::Suspended, true), (State::Execute, false)]
        {
            let mut test_runs = begin_lane_test();
            assert!(test_runs.update_feed(state, is_in_maintenance, HostTime::ZERO), "{state}");
            test_runs.finish(State::Stopped, Some(Position(1.0)), &create_lanes(10));
            assert!(!test_runs.is_active() && test_runs.has_seed_on_belt());
            let event = test_runs.drain_history_events().next();
            assert!(matches!(event, Some(HistoryEvent::LaneTest { is_complete: false, .. })));
        }
    }
}
