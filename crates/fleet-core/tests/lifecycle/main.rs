//! What happens next to a job, and to its batch, through the public API and on a made-up clock.

mod failures;
mod halts;
mod properties;
mod rework;
mod stops;
mod story;
mod support;
mod work;
