//! The scheduler, through its public API and on a made-up clock.

mod allowances;
mod deadlines;
mod forecast;
mod freshness;
mod holds;
mod learning;
mod money;
mod probes;
mod properties;
mod readings;
mod refusals;
mod reserves;
mod strategies;
mod support;
mod turns;
mod windows;
