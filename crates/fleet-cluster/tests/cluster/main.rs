//! The real binary against a real Temporal server on loopback. Run them with `tests/cluster.sh`.
#![cfg(unix)]

mod batches;
mod home;
mod limits;
mod origin;
mod outages;
mod reattach;
mod relay;
mod resume;
mod rig;
mod routing;
mod tls;
mod workers;
