//! Formats times for people to read.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Formats `time` in the system time zone. Returns an empty string for `None`.
pub fn format_local_time(time: Option<Timestamp>) -> String {
    let format_time = |time: Timestamp| {
        time.to_zoned_datetime(TimeZone::system()).strftime("%F %T%:z").to_string()
    };
    time.map(format_time).unwrap_or_default()
}
