//! The scheduler, through its public API and on a made-up clock.

mod forecast;
mod support;
