//! Checks, repairs, escalation and reviews, through the binary and on real repositories.
#![cfg(unix)]

mod base;
mod commands;
mod continuing;
mod protect;
mod repairs;
mod review;
#[path = "../safety/site.rs"]
#[expect(dead_code, reason = "the safety tests use the rest")]
mod site;
mod support;
