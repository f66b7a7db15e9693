//! The ways of talking to a vendor's program that several vendors share.

pub(crate) mod acp;
mod mailbox;
pub(crate) mod pool;
pub(crate) mod rpc;
