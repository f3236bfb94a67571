//! The thread that the control socket and the PLC server share.

use seedsort_core::error::Result;

use super::service::Service;
use super::{control_socket, plc};
use crate::ControllerHandle;
use crate::panics::restart_on_panic;

impl Service {
    /// Starts the control socket and the PLC server, on a thread that no slow service shares.
    pub(crate) fn start_control_servers(
        socket: control_socket::Listener,
        plc: Option<plc::Listener>,
        controller: ControllerHandle,
    ) -> Result<Self> {
        Self::start("controls", false, async move || {
            let serve_plc = async {
                if let Some(plc) = &plc {
                    restart_on_panic("the PLC server", async || plc.serve(&controller).await).await;
                }
            };
            let serve_socket =
                restart_on_panic("the control socket", async || socket.serve(&controller).await);
            tokio::join!(serve_plc, serve_socket);
        })
    }
}
