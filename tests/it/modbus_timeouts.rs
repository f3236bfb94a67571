//! Late Modbus replies, from a mock device that is scripted at the byte level.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use seedsort_devices::ejector::modbus::{ModbusAddress, ModbusLink, Parity};
use serialport::{SerialPort, StopBits, TTYPort};
use tokio_modbus::{Request, Response};

/// Reads registers 1 to 8, each of which holds its address. A failed read gives `None`.
fn read_registers(address: ModbusAddress) -> Vec<Option<u16>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (mut link, mut values) =
            (ModbusLink::new(address, 1, Duration::from_millis(200), ""), Vec::new());
        for register in 1..=8 {
            let value = |response| {
                if let Response::ReadHoldingRegisters(arguments) = response {
                    Some(arguments[0])
                } else {
                    None
                }
            };
            values.push(link.call(Request::ReadHoldingRegisters(register, 1), value).await.ok());
        }
        values
    })
}

fn assert_never_stale(values: &[Option<u16>]) {
    assert!(
        (1..).zip(values).all(|(register, value)| value.is_none_or(|value| value == register)),
        "{values:?}"
    );
    assert!(values[1].is_none() && values[7].is_some(), "{values:?}");
}

fn build_reply(request: &[u8]) -> Vec<u8> {
    if request[1] == 3 { vec![1, 3, 2, 0, request[3]] } else { vec![1, 1, 1, 0] }
}

/// The reply for register 2 is delayed until the next request, and precedes that request's reply.
#[test]
fn a_stale_rtu_reply_is_not_matched_to_a_new_request() {
    let (mut device, mut terminal) = TTYPort::pair().unwrap();
    terminal.set_exclusive(false).unwrap();
    device.set_timeout(Duration::from_secs(3)).unwrap();
    let address = ModbusAddress::Rtu {
        device: terminal.name().unwrap().into(),
        baud: 115_200,
        parity: Parity::None,
        stop_bits: StopBits::One,
    };
    let name = terminal.name().unwrap();
    let _open = std::fs::File::open(name).unwrap();
    drop(terminal);
    thread::spawn(move || {
        let (mut request, mut delayed_replies) = ([0; 8], Vec::new());
        while device.read_exact(&mut request).is_ok() {
            let mut reply = build_reply(&request);
            let shift = |crc: u16, _| if crc & 1 == 1 { crc >> 1 ^ 0xA001 } else { crc >> 1 };
            reply.extend(
                reply
                    .iter()
                    .fold(0xFFFF, |crc, &byte| (0..8).fold(crc ^ u16::from(byte), shift))
                    .to_le_bytes(),
            );
            delayed_replies.push(reply);
            for reply in delayed_replies.extract_if(.., |_| request[1..4] != [3, 0, 2]) {
                device.write_all(&reply).unwrap();
                thread::sleep(Duration::from_millis(20));
            }
        }
    });
    assert_never_stale(&read_registers(address));
}

#[test]
fn a_stale_tcp_reply_is_not_matched_to_a_new_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = ModbusAddress::Tcp(listener.local_addr().unwrap().to_string());
    thread::spawn(move || {
        // Like some gateways, the mock sends the late reply on whichever connection is current.
        let (mut request, mut delayed_replies) = ([0; 12], Vec::new());
        for mut stream in listener.incoming().take(8).flatten() {
            while stream.read_exact(&mut request).is_ok() {
                delayed_replies.push([&request[..5], &[5], &build_reply(&request[6..])].concat());
                delayed_replies
                    .extract_if(.., |_| request[9] != 2)
                    .for_each(|reply| drop(stream.write_all(&reply)));
            }
        }
    });
    assert_never_stale(&read_registers(address));
}
