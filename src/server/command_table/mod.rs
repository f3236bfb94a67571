//! The remote commands. The PLC's codes, the MQTT command metrics, the OPC UA methods and the
//! roles that the JSON API requires are all derived from one table.

mod definition;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use table::{find_by_plc_code, get_required_role, list_methods, list_plc_codes};
