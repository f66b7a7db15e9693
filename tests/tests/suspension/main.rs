//! Children that are frozen, and a fleet that is itself stopped.
//!
//! A freeze takes every child of the process, so these tests have a program to themselves.
#![cfg(target_os = "linux")]

mod ctrl_z;
mod frozen;
mod stopped;

use std::time::{Duration, Instant};

use fleet_tests::eventually_async;

fn is_stopped(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "))
}

/// Waits until a `deadline` that is running now must have passed, were it on an ordinary clock.
async fn outlast(deadline: Duration) {
    let began = Instant::now();
    eventually_async("the deadline has passed", || began.elapsed() > deadline).await;
}
