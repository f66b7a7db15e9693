//! The ways of talking to a vendor's program that several vendors share.

pub(crate) mod acp;
#[cfg(feature = "requests")]
pub(crate) mod http;
mod mailbox;
pub(crate) mod pool;
pub(crate) mod rpc;
