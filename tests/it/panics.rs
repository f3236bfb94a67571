//! The panic policy. Its hook is process-wide, so each scenario runs in a child process of this test binary.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::time::Duration;
use std::{env, thread};

use rustix::process::Signal;
use seedsort_server::integration::Service;
use seedsort_server::panics::{catch_panic, install_hook, restart_on_panic};

const CHILD_VARIABLE: &str = "PANIC_TEST_CHILD";

/// Returns the child's output in the parent, and `None` in the child.
fn run_in_child(scenario: impl FnOnce()) -> Option<Output> {
    if env::var_os(CHILD_VARIABLE).is_some() {
        tracing_subscriber::fmt().with_writer(std::io::stderr).init();
        install_hook();
        scenario();
        return None;
    }
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    Some(command.env(CHILD_VARIABLE, "1").current_dir(&directory).output().unwrap())
}

#[test]
fn a_service_survives_panics_of_its_tasks_its_blocking_pool_and_itself() {
    let Some(output) = run_in_child(|| {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let mut attempt_count = 0;
        let work = async move || {
            attempt_count += 1;
            if attempt_count == 1 {
                tokio::spawn(async { panic!("in a task") }).await.unwrap_err();
                tokio::task::spawn_blocking(|| panic!("in the blocking pool")).await.unwrap_err();
                panic!("in the service");
            }
            sender.send(attempt_count).unwrap();
        };
        let _service =
            Service::start("web", true, async move || restart_on_panic("the test", work).await);
        assert_eq!(receiver.recv_timeout(Duration::from_secs(60)), Ok(2));
        assert_eq!(catch_panic(|| -> u8 { panic!("in a guarded call") }), None);
    }) else {
        return;
    };
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    assert_eq!(log.matches("sorting continues").count(), 4, "{log}");
    for expected in ["in a task", "in the blocking pool", "in the service", "the test restarts"] {
        assert!(log.contains(expected), "{log}");
    }
}

#[test]
fn a_panic_of_any_other_thread_aborts_even_after_a_guarded_call() {
    let Some(output) = run_in_child(|| {
        let _ = thread::spawn(|| {
            catch_panic(|| -> u8 { panic!("in a guarded call") });
            panic!("in the control thread");
        })
        .join();
    }) else {
        return;
    };
    assert_eq!(output.status.signal(), Some(Signal::ABORT.as_raw()));
    assert!(String::from_utf8_lossy(&output.stderr).contains("in the control thread"));
}
