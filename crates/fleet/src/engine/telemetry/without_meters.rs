//! Drops figures, in a build without the `metrics` feature.

use std::time::Duration;

use super::Labels;

pub(super) fn add(_name: &'static str, _: Labels<'_>, _amount: u64) {}

pub(super) fn set(_name: &'static str, _: Labels<'_>, _value: f64) {}

pub(super) fn time(_name: &'static str, _: Labels<'_>, _took: Duration) {}
