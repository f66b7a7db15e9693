//! The library's public API, over an adapter from outside the crate and a clock that tests move.
#![cfg(unix)]

mod adapters;
mod answers;
mod api;
mod bounds;
mod checkouts;
mod deadlines;
mod history;
mod leases;
mod metrics;
mod order;
mod probes;
mod shutdown;
mod support;
mod time;
