//! Authentication and authorization. Every request goes to a daemon that the test starts on
//! loopback.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::connections::connect;
use crate::support::daemon::wait_until;
use crate::support::web::{Client, PASSWORD};
use crate::support::{TestWorkspace, external_tools};

const ROLES: [&str; 3] = ["viewer", "operator", "engineer"];

fn get_status_code(client: &Client, request_line: &str) -> u16 {
    client
        .send(request_line, &if request_line.starts_with("POST") { json!({}) } else { Value::Null })
        .0
}

#[test]
fn each_route_requires_its_minimum_role() {
    let workspace = TestWorkspace::with_web_server("");
    ROLES.iter().for_each(|role| workspace.add_account(role, role));
    let (_daemon, anonymous) = workspace.start_daemon_with_client();
    let clients = ROLES.map(|role| anonymous.log_in(&role.to_uppercase()));
    let read_requests = "session status trend belt camera sensitivity kernels/0 recipes recipes/0/report.html history/lots history/lots.csv \
        history/changes lots/1 lots/1/report.html lots/1/report.csv recordings teaching";
    let read_requests = read_requests
        .split(' ')
        .map(|path| format!("GET api/{path}"))
        .chain(["GET metrics".into()]);
    let build_command =
        |role, name: &str, values| (role, format!("POST api/commands/{name}"), values);
    let parameterless_commands = "start hold stop abort clear reset acknowledge"
        .split(' ')
        .map(|name| build_command(1, name, json!({})));
    let requests = read_requests
        .map(|request_line| (0, request_line, Value::Null))
        .chain(parameterless_commands)
        .chain([
            build_command(1, "lot", json!({ "name": "a" })),
            build_command(1, "recipe", json!({ "recipe": "0" })),
            build_command(1, "sensitivity", json!({ "value": 60 })),
            build_command(1, "shelve", json!({ "alarm": "lane", "minutes": 1 })),
            build_command(1, "record", json!({ "seconds": 0 })),
            build_command(1, "hopper", json!({ "bad_share": 0 })),
            build_command(2, "dry_run", json!({ "switch": "on" })),
            build_command(2, "maintenance", json!({ "switch": "on" })),
            build_command(2, "valve", json!({ "valve": 0, "ms": 10 })),
            build_command(2, "lane_test", json!({ "seconds": 1 })),
            build_command(1, "calibrate", json!({ "references": "dark" })),
            build_command(2, "sample", json!({ "product": "a", "class": "b", "seconds": 1 })),
            (2, "POST api/lane_tests/1".into(), json!({ "found": 0 })),
            (2, "POST api/teaching".into(), json!({ "product": "a", "reject": [] })),
            (2, "DELETE api/teaching".into(), Value::Null),
            (2, "DELETE api/recordings/a".into(), Value::Null),
        ]);
    for (required_role, request_line, body) in requests {
        assert_eq!(anonymous.send(&request_line, &body).0, 401, "{request_line}");
        for (role, client) in clients.iter().enumerate().take(required_role + 1) {
            let (code, text) = client.send(&request_line, &body);
            let expected: &[u16] = if role < required_role { &[403] } else { &[200, 404, 409] };
            assert!(expected.contains(&code), "{request_line} as {}: {code} {text}", ROLES[role]);
        }
    }
    assert_eq!(
        [get_status_code(&anonymous, "GET api/events"), get_status_code(&anonymous, "GET ")],
        [401, 200]
    );
    let is_operator_change = |change: &Value| {
        change["what"] == "sensitivity 60" && change["who"] == "operator at 127.0.0.1"
    };
    clients[0].wait_for_response("history/changes", |changes| {
        changes.as_array().unwrap().iter().any(is_operator_change)
    });

    assert_eq!(
        [
            get_status_code(&clients[0], "POST api/logout"),
            get_status_code(&clients[0], "GET api/status")
        ],
        [200, 401]
    );
    workspace.run_json("account remove operator");
    workspace.add_account("engineer", "viewer");
    wait_until("both sessions to end", || {
        clients[1..].iter().all(|client| get_status_code(client, "GET api/status") == 401)
    });
    let file = "line.state/accounts.toml";
    assert!(
        workspace.read(file).contains("$argon2id$") && !workspace.read(file).contains(PASSWORD)
    );
    assert_eq!(workspace.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn login_attempts_are_rate_limited_and_corrupt_accounts_deny_all_access() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.write("line.state/accounts.toml", include_str!("../formats/accounts-1.toml"));
    let (_daemon, anonymous) = workspace.start_daemon_with_client();
    let with_basic_auth = |password: &str| {
        anonymous.with_header(
            "authorization",
            &format!("Basic {}", BASE64_STANDARD.encode(format!("scraper:{password}"))),
        )
    };
    assert_eq!(get_status_code(&with_basic_auth(PASSWORD), "GET metrics"), 200);
    assert_eq!(
        [(); 6].map(|()| get_status_code(&with_basic_auth("a wrong guess"), "GET metrics")),
        [401, 401, 401, 401, 401, 429]
    );
    assert_eq!(
        anonymous.send("POST api/login", &json!({ "name": "scraper", "password": PASSWORD })).0,
        429
    );
    assert_eq!(get_status_code(&with_basic_auth(PASSWORD), "GET metrics"), 200);
    workspace.write("line.state/accounts.toml", "format =");
    wait_until("the accounts to be read", || {
        get_status_code(&with_basic_auth(PASSWORD), "GET metrics") != 200
    });
    assert_eq!(get_status_code(&anonymous, "GET api/status"), 401);
}

#[test]
fn lost_accounts_deny_all_access_even_after_a_restart() {
    const ACCOUNTS: &str = "line.state/accounts.toml";
    let workspace = TestWorkspace::with_web_server("");
    // The state directory of release 0.7.0 has no `accounts.required` marker file.
    let original = include_str!("../formats/accounts-1.toml");
    workspace.write(ACCOUNTS, original);
    let (daemon, anonymous) = workspace.start_daemon_with_client();
    let scraper = anonymous.log_in("scraper");
    let delete = |name: &str| std::fs::remove_file(workspace.path(name)).unwrap();
    let losses: [&dyn Fn(); 4] = [
        &|| delete(ACCOUNTS),
        &|| workspace.write(ACCOUNTS, ""),
        &|| workspace.write(ACCOUNTS, "format = 1"),
        &|| [ACCOUNTS, "line.state/accounts.required"].into_iter().for_each(delete),
    ];
    for lose_accounts in losses {
        lose_accounts();
        wait_until("the session to end", || get_status_code(&scraper, "GET api/status") == 401);
        assert_eq!(get_status_code(&anonymous, "POST api/commands/start"), 401);
        workspace.write(ACCOUNTS, original);
        wait_until("the restored accounts", || get_status_code(&scraper, "GET api/status") == 200);
    }
    drop(daemon);
    delete(ACCOUNTS);
    for command in ["check", "run"] {
        workspace.assert_fails(
            &format!("{command} --config line.toml"),
            &["had accounts", "account add"],
        );
    }

    workspace.add_account("engineer", "engineer");
    let (daemon, anonymous) = workspace.start_daemon_with_client();
    assert_eq!(get_status_code(&anonymous, "GET api/status"), 401);
    workspace.run_json("account remove engineer");
    wait_until("anonymous access", || get_status_code(&anonymous, "GET api/status") == 200);
    drop(daemon);
    assert_eq!(get_status_code(&workspace.start_daemon_with_client().1, "GET api/status"), 200);
}

#[test]
fn cross_origin_commands_are_rejected_without_accounts() {
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    let rebound =
        client.with_header("host", "other.example").with_header("origin", "http://other.example");
    for (foreign_client, expected) in [
        (client.with_header("origin", "http://other.example"), 403),
        (client.with_header("origin", "http://127.0.0.1:1"), 403),
        (client.with_header("origin", "null"), 403),
        (client.with_header("sec-fetch-site", "same-site"), 403),
        (client.with_header("x-forwarded-for", "192.0.2.1"), 403),
        (rebound.with_header("sec-fetch-site", "same-origin"), 403),
        (client.with_header("content-type", "text/plain"), 415),
    ] {
        assert_eq!(get_status_code(&foreign_client, "POST api/commands/start"), expected);
    }
    assert_eq!(
        [
            get_status_code(&rebound, "GET api/status"),
            get_status_code(&client, "GET api/commands/start")
        ],
        [403, 405]
    );
    let response =
        client.agent.post(format!("{}api/commands/start", client.url)).send("{}").unwrap();
    assert_eq!(response.headers()["connection"], "close");
    assert_eq!(client.get_json("status")["state"], "stopped");
    assert_eq!(
        get_status_code(
            &client.with_header("origin", client.url.trim_end_matches('/')),
            "POST api/commands/start"
        ),
        200
    );
}

#[test]
fn unsafe_or_incomplete_web_settings_are_rejected() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.assert_fails(
        "SEEDSORT_WEB__LISTEN=0.0.0.0:0 run --config line.toml",
        &["no accounts", "seedsort account add"],
    );
    workspace.assert_fails("SEEDSORT_WEB__KEY=a run --config line.toml", &["only one of"]);
    workspace.assert_fails(
        "SEEDSORT_WEB__KEY=a SEEDSORT_WEB__CERTIFICATE=line.toml run --config line.toml",
        &["TLS"],
    );
    workspace.assert_fails("account add a:b --role viewer", &["cannot be an account's name"]);
    workspace.assert_fails("account add a --role viewer", &["password's length"]);
    workspace.assert_fails("account remove a", &["no account"]);
}

#[test]
fn the_server_uses_tls_when_a_certificate_is_configured() {
    let Some(python) = external_tools::find_browser_python() else { return };
    let workspace = TestWorkspace::with_web_server("");
    let mut openssl = std::process::Command::new("openssl");
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=line -addext subjectAltName=IP:127.0.0.1";
    assert!(
        openssl
            .args(arguments.split(' '))
            .current_dir(workspace.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    workspace.edit("line.toml", "[web]", "[web]\ncertificate = 'certificate.pem'\nkey = 'key.pem'");
    let (_daemon, client) = workspace.start_daemon_with_client();
    assert!(client.url.starts_with("https://"));
    let _stalled_handshakes: Vec<_> = (0..seedsort_core::limits::MAX_WEB_CONNECTIONS)
        .map(|_| connect(&client.url, [0x16, 3, 1]))
        .collect();
    assert_eq!(
        python.run_json(&workspace, "scrape.py", &format!("{} certificate.pem", client.url))["kernels"],
        0.0
    );
}
