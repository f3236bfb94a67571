//! Progress bars and loss warnings for long-running commands.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use seedsort_core::sorting::{RejectReason, SortCounters};
use seedsort_io::spsc::{Receiver, create_queue};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(2);

/// Draws only on a terminal.
static PROGRESS_BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes logs to standard error, hiding the progress bars during each write.
pub struct ProgressLogWriter;

impl Write for ProgressLogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        PROGRESS_BARS.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Creates a progress bar of `total` steps, or a spinner if `total` is `None`.
pub fn create_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{bar:24} {percent:>3}% {eta:>3} {wide_msg}"),
        None => (ProgressBar::no_length(), "{spinner} {elapsed} {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("a valid template");
    PROGRESS_BARS.add(bar.with_style(style).with_finish(indicatif::ProgressFinish::AndClear))
}

/// Runs `operation` with a callback that sends counters to a progress bar. The bar is drawn on a
/// separate thread, because a terminal write can block.
pub fn run_with_progress<T>(
    line_count: Option<u64>,
    operation: impl FnOnce(&mut dyn FnMut(&SortCounters)) -> T,
) -> T {
    let (mut sender, receiver) = create_queue(1);
    let draw_thread = thread::spawn(move || draw_progress(&create_bar(line_count), receiver));
    let mut last_update_time = Instant::now();
    let result = operation(&mut |counters| {
        if last_update_time.elapsed() >= REDRAW_INTERVAL {
            let _ = sender.try_send(*counters);
            last_update_time = Instant::now();
        }
    });
    drop(sender);
    draw_thread.join().expect("the progress bar panicked");
    result
}

/// The counts that a warning reports whenever one of them has changed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct LossCounts {
    lines_lost: u64,
    late: u64,
    missed: u64,
}

fn draw_progress(bar: &ProgressBar, mut receiver: Receiver<SortCounters>) {
    let mut reported_losses = LossCounts::default();
    let mut next_warning_time = Instant::now();
    while let Some(counters) = receiver.receive() {
        let SortCounters { lines, lines_lost, kernels, rejected, missed, .. } = counters;
        bar.set_message(format!("{kernels} kernels, {rejected} rejected, {missed} missed"));
        bar.set_position(lines + lines_lost);
        let late = counters.reasons[RejectReason::Late as usize];
        let losses = LossCounts { lines_lost, late, missed };
        if losses != reported_losses && Instant::now() >= next_warning_time {
            tracing::warn!(
                "so far: {lines_lost} lines lost, {late} decisions late, {missed} kernels missed"
            );
            reported_losses = losses;
            next_warning_time = Instant::now() + WARNING_INTERVAL;
        }
    }
}
