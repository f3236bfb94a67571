//! The control thread of a complete daemon must not call the allocator in steady state.

use std::{io, thread};

use assert_no_alloc::{AllocDisabler, assert_no_alloc, violation_count};
use seedsort_inference::Model;
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::Sorter;
use seedsort_server::{Daemon, DaemonConfig};
use seedsort_store::StateDirectory;
use seedsort_supervisor::PersistentState;

use crate::support::TestWorkspace;
use crate::support::broker::Broker;
use crate::support::daemon::find_free_port;
use crate::support::simulation::DEMO_RECIPE;

#[global_allocator]
static ALLOCATOR: AllocDisabler = AllocDisabler;

/// Counts the allocations and deallocations that `work` makes on this thread.
pub fn count_allocator_calls(work: impl FnOnce()) -> u32 {
    let count_before = violation_count();
    assert_no_alloc(work);
    violation_count() - count_before
}

#[test]
fn the_allocation_counter_counts_alloc_and_dealloc() {
    assert_eq!(count_allocator_calls(|| drop(std::hint::black_box(Box::new(1)))), 2);
}

#[test]
fn the_control_thread_does_not_allocate_with_web_database_and_mqtt_enabled() {
    const WARM_UP_KERNELS: u64 = 200;
    const MEASURED_KERNELS: u64 = 1_000;
    let workspace =
        TestWorkspace::with_web_server("touching_share = 0.03\ndust_fraction = 0.002\n");
    let Some(broker) = Broker::start(&workspace, "") else { return };
    let port = find_free_port();
    workspace.edit("line.toml", "127.0.0.1:0", &format!("127.0.0.1:{port}"));
    workspace.edit("line.toml", "[camera]", "start = 'auto'\n[camera]");
    workspace.edit("line.toml", "valves = 16", "valves = 16\nwatchdog_ms = 60000");
    workspace.write("line.toml", workspace.read("line.toml") + &broker.build_config_section());

    let config = DaemonConfig::load(&workspace.path("line.toml")).unwrap();
    let line = config.line.clone();
    let recipe = load_recipe(DEMO_RECIPE.as_ref()).unwrap();
    let mut sorter =
        Sorter::new(&line, &recipe, Model::load(&recipe, None).unwrap(), None).unwrap();
    let table = sorter.create_kernel_table(Some(workspace.path("kernels.csv"))).unwrap();
    let directory = StateDirectory::open(&line.get_state_directory()).unwrap();
    let mut daemon =
        Daemon::start(&mut sorter, &config, directory, PersistentState::default()).unwrap();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let events = agent.get(format!("http://127.0.0.1:{port}/api/events")).call().unwrap();
    let event_reader = thread::spawn(|| {
        let mut received = Vec::new();
        let _ = io::copy(&mut events.into_body().into_reader(), &mut received);
        received.len()
    });

    let (mut first_count, mut last_count) = (None, None);
    let started = std::time::Instant::now();
    let summary = assert_no_alloc(|| {
        sorter.run(table, &mut |controller| {
            daemon.observe(controller);
            let kernel_count = controller.counters().kernels;
            if kernel_count >= WARM_UP_KERNELS {
                first_count.get_or_insert(violation_count());
            }
            if kernel_count >= WARM_UP_KERNELS + MEASURED_KERNELS
                || started.elapsed().as_secs() > 60
            {
                last_count.get_or_insert(violation_count());
                controller.request_shutdown(false);
            }
        })
    });
    daemon.shut_down().unwrap();
    let summary = summary.unwrap();
    assert!(summary.counters.kernels >= WARM_UP_KERNELS + MEASURED_KERNELS, "{summary}");
    assert!(event_reader.join().unwrap() > 100_000, "the event stream was not served");
    assert!(workspace.path("line.state/mqtt.json").exists(), "the MQTT node never connected");
    assert_eq!(last_count, first_count);
}
