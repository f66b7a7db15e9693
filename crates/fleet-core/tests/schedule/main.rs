//! The scheduler, through its public API and on a made-up clock.

mod allowances;
mod forecast;
mod holds;
mod learning;
mod money;
mod probes;
mod properties;
mod strategies;
mod support;
mod turns;
mod windows;
