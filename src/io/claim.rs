//! Exclusive use of a device among the seedsort processes of one computer.
//!
//! A claim is a bound socket in Linux's abstract namespace. That namespace has no file and no
//! owner, so a claim is independent of the user, `TMPDIR` and mount namespaces, and ends with its
//! process. Its scope is the network namespace.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{self, UnixDatagram};
use std::path::Path;
use std::{fs, io};

use seedsort_core::error::{Error, ErrorKind, Result};

const MODBUS_PREFIX: &str = "seedsort/modbus/";
/// Over TCP, these unit identifiers address the server itself, which may also accept any other.
const WILDCARD_UNITS: [u8; 2] = [0, 255];

/// Consecutive Modbus addresses that a sorter writes.
#[derive(Debug, Clone)]
pub struct ModbusBlock {
    /// `coils` or `registers`.
    pub table: &'static str,
    /// The addresses within `table`.
    pub addresses: Range<usize>,
}

/// An exclusive lock on a device, released on drop. Each `acquire_*` call replaces the previous
/// claim, so a reconnection can follow a moved device.
#[derive(Debug, Default)]
pub struct DeviceClaim {
    sockets: BTreeMap<String, UnixDatagram>,
}

impl DeviceClaim {
    /// Claims a camera. Fails if another process has claimed it.
    pub fn acquire_camera(&mut self, mac_address: &str, serial_number: &str) -> Result<()> {
        let name = format!("seedsort/camera/{mac_address}/{serial_number}");
        self.bind_names(vec![name]).map_err(|cause| describe_failure(cause, "this camera"))
    }

    /// Claims a serial port by its device number, which is the same through any path.
    pub fn acquire_serial_port(&mut self, path: &Path) -> Result<()> {
        // A path that is not a character device claims nothing; opening it reports the error.
        let metadata = fs::metadata(path).ok().filter(|file| file.file_type().is_char_device());
        let names = metadata.iter().map(|file| format!("seedsort/serial/{}", file.rdev()));
        self.bind_names(names.collect()).map_err(|cause| describe_failure(cause, "these valves"))
    }

    /// Claims `blocks` at each address that the host name resolved to. Sorters may share one server
    /// if their blocks do not overlap.
    pub fn acquire_modbus_blocks(
        &mut self,
        server_addresses: &[SocketAddr],
        unit: u8,
        blocks: &[ModbusBlock],
    ) -> Result<()> {
        let mut names = Vec::new();
        for server in server_addresses.iter().map(normalize_address) {
            names.extend(blocks.iter().map(|ModbusBlock { table, addresses }| {
                let Range { start, end } = addresses;
                format!("{MODBUS_PREFIX}{server}/{table}/{unit}/{start}/{end}")
            }));
        }
        // Binding comes first, so that of two simultaneous claimants at least one sees the other.
        self.bind_names(names).and_then(|()| self.check_modbus_overlap()).map_err(|cause| {
            self.sockets.clear();
            describe_failure(cause, "these valves")
        })
    }

    fn bind_names(&mut self, names: Vec<String>) -> io::Result<()> {
        self.sockets.retain(|name, _| names.contains(name));
        for name in names {
            if let Entry::Vacant(entry) = self.sockets.entry(name) {
                let address = net::SocketAddr::from_abstract_name(entry.key())?;
                entry.insert(UnixDatagram::bind_addr(&address)?);
            }
        }
        Ok(())
    }

    fn check_modbus_overlap(&self) -> io::Result<()> {
        let local_claims: Vec<_> =
            self.sockets.keys().filter_map(|name| ModbusClaim::parse(name)).collect();
        // The last column is the socket's name, with `@` before an abstract one.
        let socket_table = fs::read("/proc/self/net/unix")?;
        let has_overlap = String::from_utf8_lossy(&socket_table)
            .lines()
            .filter_map(|row| Some(row.split_once(" @")?.1))
            .filter(|name| !self.sockets.contains_key(*name))
            .filter_map(ModbusClaim::parse)
            .any(|other| local_claims.iter().any(|local_claim| local_claim.overlaps(&other)));
        if has_overlap { Err(io::ErrorKind::AddrInUse.into()) } else { Ok(()) }
    }
}

struct ModbusClaim<'a> {
    server: &'a str,
    table: &'a str,
    unit: u8,
    addresses: Range<usize>,
}

impl<'a> ModbusClaim<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let mut fields = name.strip_prefix(MODBUS_PREFIX)?.split('/');
        Some(Self {
            server: fields.next()?,
            table: fields.next()?,
            unit: fields.next()?.parse().ok()?,
            addresses: fields.next()?.parse().ok()?..fields.next()?.parse().ok()?,
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        let is_same_unit = self.unit == other.unit
            || WILDCARD_UNITS.contains(&self.unit)
            || WILDCARD_UNITS.contains(&other.unit);
        (self.server, self.table) == (other.server, other.table)
            && is_same_unit
            && self.addresses.start < other.addresses.end
            && other.addresses.start < self.addresses.end
    }
}

/// Converts an IPv4-mapped address to IPv4, and the unspecified address to loopback, which is
/// where a connection to it goes.
fn normalize_address(address: &SocketAddr) -> SocketAddr {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}

fn describe_failure(cause: io::Error, device: &str) -> Error {
    match cause.kind() {
        io::ErrorKind::AddrInUse => Error::new(
            ErrorKind::Busy,
            format!("another seedsort is using {device}"),
            "stop it first; `ss -xap | grep @seedsort` names its process",
        ),
        _ => Error::from_source(
            ErrorKind::Io,
            format!("exclusive use of {device} cannot be claimed"),
            cause,
            "allow seedsort to open Unix sockets and to read /proc/self/net/unix",
        ),
    }
}
