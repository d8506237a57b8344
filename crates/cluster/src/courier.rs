//! Messages of other crates, which travel over the members' authenticated connections.

use std::sync::Arc;
use std::time::Duration;

use llap_core::{Cancellation, Error, Result};
use llap_stages::{Courier, Recipient};
use tokio::runtime::Handle;

use crate::peers::Peers;
use crate::protocol::{decode, encode};

/// Its body is the recipient's, and its reply a `Result` of the recipient's bytes.
pub const DELIVER: &str = "llap.deliver";
const POLL: Duration = Duration::from_millis(20);

pub struct Sender {
    pub peers: Arc<Peers>,
    pub runtime: Handle,
}

impl Courier for Sender {
    fn host(&self, slot: u32) -> Option<String> {
        self.peers.of_slot(slot).map(|peer| peer.holder.host.clone())
    }

    fn call(&self, slot: u32, message: Vec<u8>, cancellation: &Cancellation) -> Result<Vec<u8>> {
        let lost = || Error::io(format_args!("reach the daemon of slot {slot}"), "it has left the cluster");
        let peer = self.peers.of_slot(slot).ok_or_else(lost)?;
        self.runtime.block_on(async {
            let mut reply = std::pin::pin!(peer.call(DELIVER, message));
            loop {
                cancellation.check()?;
                if let Ok(reply) = tokio::time::timeout(POLL, reply.as_mut()).await {
                    return decode(&reply.ok_or_else(lost)?)?;
                }
            }
        })
    }
}

pub async fn receive(
    recipient: Option<Recipient>,
    message: Vec<u8>,
    cancellation: Cancellation,
) -> Result<Vec<u8>> {
    let answer = move || {
        recipient.ok_or_else(|| Error::unsupported("Serving clients on this daemon"))?(
            &message,
            &cancellation,
        )
    };
    let reply = tokio::task::spawn_blocking(answer).await;
    encode(&reply.unwrap_or_else(|cause| Err(Error::internal(format!("Internal error: {cause}")))))
}
