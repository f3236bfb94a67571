//! Conversion between tag values and Sparkplug B payloads.

use srad_types::payload::metric::Value as Wire;
use srad_types::payload::{DataType, Message, Metric, Payload};

use crate::tag_value::TagValue;

/// Encodes `tags` as a payload with the current timestamp. `seq` is `None` for NDEATH.
pub(crate) fn encode_metrics(
    seq: Option<u8>,
    tags: impl IntoIterator<Item = (String, TagValue)>,
) -> Vec<u8> {
    let timestamp = Some(jiff::Timestamp::now().as_millisecond().cast_unsigned());
    let to_metric = |(name, value): (String, TagValue)| {
        let (data_type, value) = match value {
            TagValue::Boolean(flag) => (DataType::Boolean, Wire::BooleanValue(flag)),
            TagValue::Integer(integer) => {
                (DataType::Int64, Wire::LongValue(integer.cast_unsigned()))
            }
            TagValue::Float(float) => (DataType::Double, Wire::DoubleValue(float)),
            TagValue::Text(text) => (DataType::String, Wire::StringValue(text)),
        };
        Metric {
            name: Some(name),
            timestamp,
            datatype: Some(data_type as u32),
            value: Some(value),
            ..Metric::default()
        }
    };
    let metrics = tags.into_iter().map(to_metric).collect();
    Payload { timestamp, metrics, seq: seq.map(u64::from), ..Payload::default() }.encode_to_vec()
}

/// Decodes the named boolean, integer and string metrics. Returns `None` for an invalid payload.
pub(crate) fn decode_metrics(bytes: &[u8]) -> Option<Vec<(String, TagValue)>> {
    let to_tag = |metric: Metric| {
        let value = match metric.value? {
            Wire::BooleanValue(flag) => TagValue::Boolean(flag),
            Wire::IntValue(integer) => TagValue::Integer(integer.into()),
            Wire::LongValue(integer) => TagValue::Integer(integer.cast_signed()),
            Wire::StringValue(text) => TagValue::Text(text),
            _ => return None,
        };
        Some((metric.name?, value))
    };
    Some(Payload::decode(bytes).ok()?.metrics.into_iter().filter_map(to_tag).collect())
}
