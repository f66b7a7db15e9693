//! Single jobs through the `fleet` binary: its contract, routing, failover, money and clean-up.
#![cfg(unix)]

mod blame;
mod catalogs;
mod config;
mod contract;
mod failures;
mod freshness;
mod limits;
mod money;
mod processes;
mod readings;
mod resume;
mod routing;
mod secrets;
mod setup;
mod sharing;
mod support;
