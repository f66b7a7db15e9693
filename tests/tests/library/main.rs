//! The library's public API, over an adapter from outside the crate and a clock that tests move.
#![cfg(unix)]

mod adapters;
mod bounds;
mod leases;
mod metrics;
mod order;
mod probes;
mod support;
mod time;
