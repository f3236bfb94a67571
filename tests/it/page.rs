//! The operator interface in headless Chromium. If `SCREENSHOTS` names a directory, each screen is
//! saved there at both viewport sizes.

use serde_json::{Value, json};

use crate::support::web::PASSWORD;
use crate::support::{TestWorkspace, external_tools};

/// Returns the JSON output of the browser scenario `name`, and the line's final status.
fn run_browser_scenario(
    name: &str,
    workspace: &TestWorkspace,
    account: Option<&str>,
) -> Option<(Value, Value)> {
    let browser = external_tools::find_browser_python()?;
    let (daemon, client) = workspace.start_daemon_with_client();
    let mut command = browser.build_command(
        workspace,
        "use_page.py",
        &format!("{name} {} {}", client.url, daemon.process.0.id()),
    );
    let browser_output =
        crate::support::parse_json_output(&command.arg(PASSWORD).output().unwrap());
    Some((
        browser_output,
        account.map_or(client.clone(), |name| client.log_in(name)).get_json("status"),
    ))
}

#[test]
fn an_operator_sorts_a_lot_acknowledges_an_alarm_and_saves_the_report() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.edit(
        "recipe/recipe.toml",
        "threshold = 0.5",
        "threshold = 0.5\nnormal_reject_rate = [0.02, 0.24]",
    );
    let Some((browser_output, status)) = run_browser_scenario("operate", &workspace, None) else {
        return;
    };
    let lot = &status["lot"];
    assert_eq!(
        browser_output["counts"],
        json!([lot["kernels"], lot["accepted"], lot["rejected"], lot["missed"]])
    );
    assert_eq!((&browser_output["lot"], &status["sensitivity"]), (&lot["name"], &json!(60)));
    assert_eq!(workspace.read_table("lot.csv")[0]["kernels"], lot["kernels"].to_string());
    assert!(workspace.read("lot.html").contains("reject_rate_high acknowledged"));
}

#[test]
fn an_engineer_trains_a_recipe_and_runs_a_lane_test() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.add_account("teacher", "engineer");
    workspace.add_account("guest", "viewer");
    let Some((browser_output, status)) = run_browser_scenario("teach", &workspace, Some("teacher"))
    else {
        return;
    };
    let path = status["recipe"]["path"].as_str().unwrap();
    assert!(path.contains("line.state/recipes/"), "{path}");
    let recipe: Value = toml::from_str(&workspace.read(path)).unwrap();
    assert_eq!(recipe["decision"]["reject"], json!([browser_output["bad"]]));
    let test = &browser_output["lane_test"];
    assert!(test.as_str().unwrap().contains("Found in the good bin: 0"), "{test}");
    let rate = crate::support::to_number(&status["lot"]["reasons"]["class"])
        / crate::support::to_number(&status["lot"]["kernels"]);
    assert!((0.05..0.3).contains(&rate), "{status}");
}

#[test]
fn lamp_drift_raises_an_alarm_and_is_calibrated_from_the_page() {
    let workspace = TestWorkspace::with_web_server(
        "white_strip_pixels = 8\nfaults.lamp_fade = {at_s = 0, over_s = 0.001, to = 0.72}\n\
         [camera.white_strip]\nfirst_pixel = 0\npixels = 8",
    );
    let Some((_, status)) = run_browser_scenario("calibrate", &workspace, None) else { return };
    assert_eq!(status["light"]["needs_white"], false, "{status}");
    assert!(workspace.read("line.state/white.json").contains("\"exposure_ms\""));
}

#[test]
fn stop_and_the_top_alarm_stay_accessible_and_an_aborted_lane_test_has_no_result() {
    let Some((_, status)) =
        run_browser_scenario("interrupt", &TestWorkspace::with_web_server(""), None)
    else {
        return;
    };
    assert_eq!(status["state"], "aborted");
}
