//! The scalar types that MQTT and OPC UA carry.

/// The value of a tag or of a command argument.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum TagValue {
    /// Published as `Boolean`.
    Boolean(bool),
    /// Published as `Int64`.
    Integer(i64),
    /// Published as `Double`.
    Float(f64),
    /// Published as `String`.
    Text(String),
}
