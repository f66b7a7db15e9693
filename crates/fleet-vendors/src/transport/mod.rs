//! The ways of talking to a vendor's program that several vendors share.

pub(crate) mod acp;
pub(crate) mod pool;
pub(crate) mod rpc;
