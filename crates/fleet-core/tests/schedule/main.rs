//! The scheduler, through its public API and on a made-up clock.

mod allowances;
mod forecast;
mod freshness;
mod holds;
mod learning;
mod money;
mod probes;
mod properties;
mod readings;
mod refusals;
mod strategies;
mod support;
mod turns;
mod windows;
