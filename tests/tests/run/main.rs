//! Single jobs through the `fleet` binary: its contract, routing, failover, money and clean-up.
#![cfg(unix)]

mod blame;
mod catalogs;
mod config;
mod contract;
mod doctor;
mod failures;
mod forks;
mod freshness;
mod limits;
mod login;
mod money;
mod names;
mod processes;
mod providers;
mod readings;
mod reserves;
mod resume;
mod routing;
mod secrets;
mod setup;
mod sharing;
mod support;
mod thrift;
