//! Connection limits and timeouts: idle or stalled clients never lock out an operator or the PLC.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use seedsort_core::limits;
use serde_json::json;

use crate::support::TestWorkspace;
use crate::support::daemon::{find_free_port, wait_until};

const READ_TIMEOUT: Duration = Duration::from_secs(90);
const UNFINISHED_POST: &str = "POST /api/commands/stop HTTP/1.1\r\nhost: localhost\r\n\
    content-type: application/json\r\ncontent-length: 2\r\n\r\n{";
const UNFINISHED_HEADERS: &str = "GET /api/status HTTP/1.1\r\nhost: loc";
const SESSION_REQUEST: &str = "GET /api/session HTTP/1.1\r\nhost: localhost\r\n\r\n";
const COMMAND_ACK_ADDRESS: u8 = 14;
const ABORT_CODE: u8 = 8;
const SELECT_RECIPE_CODE: u8 = 21;

/// Connects to the host and port of `url`, and sends `bytes`.
pub fn connect(url: &str, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    stream.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

/// Reads one complete HTTP response, and returns its status code.
fn read_status_code(stream: &TcpStream) -> u16 {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let header_lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let body_length = header_lines.iter().find_map(|line| line.strip_prefix("content-length: "));
    reader.read_exact(&mut vec![0; body_length.map_or(0, |text| text.parse().unwrap())]).unwrap();
    header_lines[0].split(' ').nth(1).unwrap().parse().unwrap()
}

/// Returns whether the peer has closed `stream`. Discards pending data and does not block.
fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let result = stream.read_to_end(&mut Vec::new());
    stream.set_nonblocking(false).unwrap();
    !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn count_open(streams: &[TcpStream]) -> usize {
    streams.iter().filter(|stream| !is_closed(stream)).count()
}

fn build_modbus_frame(pdu: &[u8]) -> Vec<u8> {
    [&[0, 1, 0, 0, 0, u8::try_from(pdu.len() + 1).unwrap(), 1], pdu].concat()
}

fn read_modbus_pdu(mut stream: &TcpStream) -> Vec<u8> {
    let mut header = [0; 7];
    stream.read_exact(&mut header).unwrap();
    let mut pdu = vec![0; usize::from(header[5]) - 1];
    stream.read_exact(&mut pdu).unwrap();
    pdu
}

fn read_input_u32(mut stream: &TcpStream, address: u8) -> u32 {
    stream.write_all(&build_modbus_frame(&[4, 0, address, 0, 2])).unwrap();
    u32::from_be_bytes(read_modbus_pdu(stream)[2..].try_into().unwrap())
}

/// Builds a write of holding registers 1 to 5: `command`, an `argument` of 0, a gap and
/// `command_id`.
fn build_command_frame(code: u8, id: u32) -> Vec<u8> {
    let pdu = [&[16, 0, 1, 0, 5, 10, 0, code, 0, 0, 0, 0][..], &id.to_be_bytes()].concat();
    build_modbus_frame(&pdu)
}

fn create_plc_workspace() -> (TestWorkspace, String) {
    let address = format!("127.0.0.1:{}", find_free_port());
    let section = format!("[plc]\nlisten = '{address}'\nwriters = ['127.0.0.1']");
    (TestWorkspace::with_web_server(&section), format!("modbus://{address}"))
}

#[test]
fn unfinished_requests_evict_each_other_and_not_the_operator() {
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    for request in [UNFINISHED_POST, UNFINISHED_HEADERS, ""] {
        let mut operator = connect(&client.url, SESSION_REQUEST);
        assert_eq!(read_status_code(&operator), 200);
        let stalled: Vec<_> =
            (0..limits::MAX_WEB_CONNECTIONS + 20).map(|_| connect(&client.url, request)).collect();
        assert_eq!(read_status_code(&connect(&client.url, SESSION_REQUEST)), 200);
        wait_until("the evictions", || count_open(&stalled) < limits::MAX_WEB_CONNECTIONS);
        operator.write_all(SESSION_REQUEST.as_bytes()).unwrap();
        assert_eq!(read_status_code(&operator), 200);
    }
}

#[test]
fn stalled_http_and_control_connections_time_out_but_an_event_stream_does_not() {
    let workspace = TestWorkspace::with_web_server("");
    let (_daemon, client) = workspace.start_daemon_with_client();
    let events = connect(&client.url, SESSION_REQUEST.replace("session", "events"));
    let mut control = UnixStream::connect(workspace.path("line.state/control.sock")).unwrap();
    control.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    let streams = [UNFINISHED_POST, SESSION_REQUEST, UNFINISHED_HEADERS, ""]
        .map(|request| connect(&client.url, request));
    assert_eq!([read_status_code(&streams[0]), read_status_code(&streams[1])], [408, 200]);
    for mut stream in streams {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    assert_eq!(control.read_to_end(&mut Vec::new()).unwrap(), 0);
    assert!(!is_closed(&events));
}

#[test]
fn leaked_event_streams_evict_only_streams_of_the_same_account() {
    let workspace = TestWorkspace::with_web_server("");
    workspace.add_account("historian", "viewer");
    workspace.add_account("leaky", "viewer");
    let (_daemon, client) = workspace.start_daemon_with_client();
    let build_request = |name: &str| {
        let credentials = json!({ "name": name, "password": crate::support::web::PASSWORD });
        let (_, text) = client.send("POST api/login", &credentials);
        let token = &serde_json::from_str::<serde_json::Value>(&text).unwrap()["token"];
        let authorization = format!("authorization: Bearer {}", token.as_str().unwrap());
        format!("GET /api/events HTTP/1.1\r\nhost: localhost\r\n{authorization}\r\n\r\n")
    };
    let subscribe = |request: &str| {
        let stream = connect(&client.url, request);
        assert_eq!(read_status_code(&stream), 200);
        stream
    };
    let historian = subscribe(&build_request("historian"));
    let request = build_request("leaky");
    let leaked: Vec<_> = (0..limits::MAX_EVENT_STREAMS + 5).map(|_| subscribe(&request)).collect();
    wait_until("the evictions", || count_open(&leaked) == limits::MAX_EVENT_STREAMS - 1);
    assert!(!is_closed(&historian));
}

#[test]
fn idle_modbus_connections_evict_each_other_and_not_the_plc() {
    let (workspace, url) = create_plc_workspace();
    let _daemon = workspace.start_daemon();
    let plc = connect(&url, "");
    assert_eq!(read_input_u32(&plc, 0), 0x1234_5678);
    let idle: Vec<_> = (0..3 * limits::MAX_PLC_CONNECTIONS).map(|_| connect(&url, "")).collect();
    let new_plc = connect(&url, "");
    assert_eq!([&new_plc, &plc].map(|stream| read_input_u32(stream, 0)), [0x1234_5678; 2]);
    wait_until("the evictions", || count_open(&idle) == limits::MAX_PLC_CONNECTIONS - 2);

    // A client that leaks a connection for each request.
    let mut leaked = Vec::new();
    for _ in 0..2 * limits::MAX_PLC_CONNECTIONS {
        let stream = connect(&url, "");
        assert_eq!([&stream, &plc].map(|stream| read_input_u32(stream, 0)), [0x1234_5678; 2]);
        leaked.push(stream);
    }
    let new_streams = [(); 3].map(|()| connect(&url, ""));
    for stream in new_streams.iter().rev().chain([&plc]) {
        assert_eq!(read_input_u32(stream, 0), 0x1234_5678);
    }
    assert!(is_closed(&leaked[0]));
}

#[test]
fn idle_control_connections_are_limited_and_do_not_block_a_command() {
    let workspace = TestWorkspace::with_web_server("");
    let _daemon = workspace.start_daemon();
    let path = workspace.path("line.state/control.sock");
    let idle: Vec<_> = (0..2 * limits::MAX_CONTROL_SOCKET_CONNECTIONS)
        .map(|_| UnixStream::connect(&path).unwrap())
        .collect();
    assert_eq!(workspace.run_json("control abort")["state"], "aborted");
    let open = idle.iter().filter(|&(mut stream)| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_err()
    });
    assert!(open.count() < limits::MAX_CONTROL_SOCKET_CONNECTIONS);
}

#[test]
fn the_plc_aborts_while_its_previous_command_is_unanswered() {
    for id_offset in [1, 2] {
        let (workspace, url) = create_plc_workspace();
        let _daemon = workspace.start_daemon();
        let mut plc = connect(&url, "");
        let initial_ack = read_input_u32(&plc, COMMAND_ACK_ADDRESS);
        let abort_id = initial_ack + id_offset;
        let frames = [
            build_command_frame(SELECT_RECIPE_CODE, initial_ack + 1),
            build_command_frame(ABORT_CODE, abort_id),
        ];
        plc.write_all(&frames.concat()).unwrap();
        assert_eq!([(); 2].map(|()| read_modbus_pdu(&plc)[0]), [16, 16]);
        wait_until("command_ack", || read_input_u32(&plc, COMMAND_ACK_ADDRESS) == abort_id);
        assert_eq!(workspace.run_json("control status")["state"], "aborted");
    }
}
