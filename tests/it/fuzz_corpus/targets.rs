//! Properties that each parser must satisfy for any bytes. `examples/fuzz.rs` fuzzes them.

use std::fs;
use std::path::PathBuf;

use firmware_interface::message::{Request, Status};
use firmware_interface::{Board, Outputs, Sensors, frame};
use seedsort_core::units::Band;
use seedsort_core::vision::ScanLine;
use seedsort_devices::camera::gige::PixelFormat;
use seedsort_devices::camera::{Camera, Capture, CaptureFiles};
use seedsort_io::envi::{EnviHeader, EnviReader};
use seedsort_io::table::Spectra;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 4] = [
    ("envi", fuzz_envi),
    ("wire", fuzz_board_protocol),
    ("pixels", fuzz_pixel_formats),
    ("table", fuzz_table),
];

fn write_temporary_file(name: &str, bytes: &[u8]) -> PathBuf {
    thread_local!(static DIRECTORY: tempfile::TempDir = tempfile::tempdir().unwrap());
    let path = DIRECTORY.with(|directory| directory.path().join(name));
    fs::write(&path, bytes).unwrap();
    path
}

/// Checks that a file described by an accepted header can be read in full.
fn fuzz_envi(bytes: &[u8]) {
    let Ok(header) = EnviHeader::parse(&String::from_utf8_lossy(bytes)) else { return };
    if header.file_bytes() > 4_096 {
        return;
    }
    write_temporary_file(
        "lot.raw",
        &bytes.iter().copied().cycle().take(az::cast(header.file_bytes())).collect::<Vec<_>>(),
    );
    let path = write_temporary_file("lot.hdr", bytes);
    assert_eq!(
        EnviReader::open(&path).unwrap().compute_mean_line(|| ()).unwrap().dim(),
        (header.band_count, header.sample_count)
    );
    let files = CaptureFiles { capture: path.clone(), white: Some(path.clone()), dark: Some(path) };
    let Ok(mut capture) = Capture::open(&files, 1.0, 1) else { return };
    assert!(capture.sensor().wavelengths.iter().all(|nm| nm.0.is_finite()));
    assert!(capture.scale().is_none_or(|scale| scale.area_mm2().is_normal()));
    if let Ok(Some(strip)) = capture.resolve_white_strip(None) {
        assert!(strip.get_belt_columns(header.sample_count).end <= header.sample_count);
    }
    let mut line = ScanLine::new(capture.sensor(), &[Band(header.band_count - 1)]);
    capture.read_stored_line(header.line_count - 1, &mut line).unwrap();
}

/// Checks that a board's responses decode for any input, and that its outputs turn off on timeout.
fn fuzz_board_protocol(bytes: &[u8]) {
    let mut receiver = frame::Receiver::default();
    for words in bytes.iter().filter_map(|&byte| receiver.push(byte)) {
        assert!(frame::encode(&words).len() <= bytes.len() + 1);
    }
    let mut sensors = Sensors { now_us: u32::MAX - 50_000, encoder: 0, inputs: 0 };
    let (mut board, mut rest) = (Board::new(32, sensors), bytes);
    // Each message has a 3-byte prefix: length in words, time step and encoder step.
    while let Some((&[length, ms, counts], remainder)) = rest.split_first_chunk() {
        let message;
        (message, rest) = remainder.split_at(remainder.len().min(2 * usize::from(length)));
        let words: Vec<_> = message.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect();
        sensors.now_us = sensors.now_us.wrapping_add(u32::from(ms) * 500);
        sensors.encoder = sensors.encoder.wrapping_add_signed(counts.cast_signed().into());
        sensors.inputs = ms.into();
        board.step(sensors);
        if let Ok(request) = Request::decode(&words) {
            assert_eq!(Request::decode(&request.encode()), Ok(request));
        }
        if let Ok(status) = Status::decode(&words) {
            assert_eq!(Status::decode(&status.encode()), Ok(status));
        }
        if let Some(response) = board.handle_request(&words) {
            assert!(Status::decode(&response).is_ok());
            assert_eq!(
                frame::encode(&response)
                    .iter()
                    .find_map(|&byte| receiver.push(byte).filter(|words| *words == response)),
                Some(response)
            );
        }
    }
    // The longest watchdog is 65.5 s.
    sensors.now_us = sensors.now_us.wrapping_add(66_000_000);
    assert_eq!(board.step(sensors), Outputs::default());
}

/// Checks that each unpacked pixel has the bits that GenICam's pixel format convention specifies.
fn fuzz_pixel_formats(bytes: &[u8]) {
    use PixelFormat::{Mono8, Mono12, Mono12Packed, Mono12p, Mono16};
    let Some((&[format, sample_count], row)) = bytes.split_first_chunk() else { return };
    let format = [Mono8, Mono12, Mono12p, Mono12Packed, Mono16][usize::from(format) % 5];
    let mut counts = vec![0; sample_count.into()];
    format.unpack(row, &mut counts);
    if format.row_bytes(counts.len()).is_none_or(|required_bytes| required_bytes > row.len()) {
        return;
    }
    let read_bits = |first: usize, count: usize| {
        (0..count)
            .map(|bit| u16::from(row[(first + bit) / 8] >> ((first + bit) % 8) & 1) << bit)
            .sum::<u16>()
    };
    for (pixel, count) in counts.into_iter().enumerate() {
        let expected = match format {
            Mono8 => read_bits(8 * pixel, 8),
            Mono12 | Mono16 => read_bits(16 * pixel, 16),
            Mono12Packed if pixel % 2 == 0 => {
                read_bits(12 * pixel, 8) << 4 | read_bits(12 * pixel + 8, 4)
            }
            Mono12p | Mono12Packed => read_bits(12 * pixel, 12),
        };
        assert_eq!(count, expected, "{format:?}, pixel {pixel}");
    }
}

/// Checks that every row of an accepted table has one cell per column and one value per band.
fn fuzz_table(bytes: &[u8]) {
    let Ok(Spectra { table, wavelengths, values, .. }) = Spectra::read(
        &write_temporary_file("t.csv", bytes),
        &Default::default(),
        &Default::default(),
        &[],
    ) else {
        return;
    };
    assert_eq!(values.dim(), (table.row_count(), wavelengths.len()));
    assert!(wavelengths.iter().all(|nm| nm.0.is_finite()));
    for column in 0..table.columns.len() {
        assert!(
            table.parse_numbers(column).map_or(true, |numbers| numbers.len() == table.row_count())
        );
    }
}
