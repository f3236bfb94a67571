//! The metrics, the rules and the dashboard, checked with Prometheus and `promtool`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::daemon::{Process, find_free_port, wait_until};
use crate::support::web::PASSWORD;
use crate::support::{TestWorkspace, external_tools};

const SPECIAL_CHARACTER_NAME: &str = r#"a"} 1 \n # TYPE é"#;

fn get_deploy_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name)
}

#[test]
fn promtool_accepts_the_metrics_and_the_rules_pass_their_tests() {
    let Some(promtool) = external_tools::get_tool_path("PEER_PROMTOOL") else { return };
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    client.send_command("lot", json!({ "name": SPECIAL_CHARACTER_NAME }));
    client.sort_kernels(20);
    workspace.write("metrics", client.get_text("metrics"));
    for arguments in ["check metrics", "check rules rules.yml", "test rules rules.test.yml"] {
        let mut command = Command::new(&promtool);
        command
            .args(arguments.split(' '))
            .current_dir(get_deploy_path("prometheus"))
            .stdin(File::open(workspace.path("metrics")).unwrap());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }
}

#[test]
fn every_query_of_the_dashboard_has_data_for_each_line() {
    let Some(program) = external_tools::get_tool_path("PEER_PROMETHEUS") else { return };
    let workspaces = [(); 2].map(|()| TestWorkspace::with_web_server(""));
    let mut settings = fs::read_to_string(get_deploy_path("prometheus/prometheus.yml"))
        .unwrap()
        .replace("15s", "500ms");
    let daemons = [0, 1].map(|index| {
        let workspace = &workspaces[index];
        workspace.add_account("prometheus", "viewer");
        let (daemon, client) = workspace.start_daemon_with_client();
        // Creates the session first. On a busy computer the password hash outlasts the 500 ms
        // scrape timeout, and each abandoned attempt counts towards the sign-in rate limit.
        let credentials = BASE64_STANDARD.encode(format!("prometheus:{PASSWORD}"));
        client.with_header("authorization", &format!("Basic {credentials}")).get_text("metrics");
        settings = settings.replace(
            &format!("sorter-{}:8080", index + 1),
            client.url.trim_start_matches("http://").trim_end_matches('/'),
        );
        assert!(
            workspace
                .build_command("control lot")
                .arg(["A", SPECIAL_CHARACTER_NAME][index])
                .output()
                .unwrap()
                .status
                .success()
        );
        workspace.run_json("control start");
        daemon
    });
    let (prometheus_workspace, address) =
        (TestWorkspace::new(), format!("127.0.0.1:{}", find_free_port()));
    prometheus_workspace.write("prometheus.yml", settings);
    prometheus_workspace.write("seedsort.password", PASSWORD);
    prometheus_workspace.create_symlink("rules.yml", &get_deploy_path("prometheus/rules.yml"));
    let mut command = Command::new(program);
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={address}"),
    ]);
    let _prometheus = Process(
        command.current_dir(prometheus_workspace.path("")).stderr(Stdio::null()).spawn().unwrap(),
    );
    let agent = workspaces[0].create_client().agent;
    let run_query = |query: &str| {
        let response =
            agent.get(format!("http://{address}/api/v1/query")).query("query", query).call().ok();
        let response = response
            .and_then(|mut response| response.body_mut().read_json::<Value>().ok())
            .unwrap_or_default();
        assert!(response["status"] != "error", "{query}: {response}");
        response["data"]["result"].as_array().cloned().unwrap_or_default()
    };

    wait_until("both lines", || run_query("sum by (line) (seedsort_lot_kernels) > 200").len() == 2);
    workspaces[0].run_json("control stop");
    daemons[0].wait_for_status("an empty belt", |status| status["state"] == "stopped");
    let first_lot_kernels = workspaces[0].run_json("control status")["lot"]["kernels"].to_string();
    wait_until("the final counts of lot A", || {
        run_query(&format!(
            "sum by (line) (seedsort_lot_kernels{{line='sorter-1'}} offset 1s) == {first_lot_kernels}"
        ))
        .len()
            == 1
    });
    ["lot B", "start"]
        .into_iter()
        .for_each(|command| _ = workspaces[0].run_json(&format!("control {command}")));

    let dashboard: Value =
        serde_json::from_slice(&fs::read(get_deploy_path("grafana/dashboard.json")).unwrap())
            .unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let query = |panel: &Value| {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        query
            .replace("$line", "sorter-1|sorter-2")
            .replace("$__rate_interval", "5s")
            .replace("$__range", "5m")
    };
    for query in panels.iter().map(query) {
        let has_data = |results: &[Value], line| {
            results
                .iter()
                .any(|result| result["metric"]["line"] == line && result["value"][1] != "NaN")
        };
        wait_until(&query, || {
            ["sorter-1", "sorter-2"].map(|line| has_data(&run_query(&query), line)) == [true; 2]
        });
    }
    wait_until("the second lot", || !run_query("seedsort_lot_info{lot='B'} offset 2s").is_empty());
    let lots =
        run_query(&query(panels.iter().find(|panel| panel["title"] == "Lots: kernels").unwrap()));
    let get_lot_kernels = |name: &str| {
        lots.iter().find(|lot| lot["metric"]["lot"] == name).map(|lot| lot["value"][1].clone())
    };
    assert!(
        panels.len() > 10
            && get_lot_kernels("A") == Some(first_lot_kernels.into())
            && get_lot_kernels("B").and(get_lot_kernels(SPECIAL_CHARACTER_NAME)).is_some(),
        "{lots:?}"
    );
}
