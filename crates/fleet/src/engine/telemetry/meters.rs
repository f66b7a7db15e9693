//! Hands figures to whichever recorder the program has installed.

use std::time::Duration;

use metrics::{Label, counter, gauge, histogram};

use super::Labels;

pub(super) fn add(name: &'static str, labels: Labels<'_>, amount: u64) {
    counter!(name, owned(labels)).increment(amount);
}

pub(super) fn set(name: &'static str, labels: Labels<'_>, value: f64) {
    gauge!(name, owned(labels)).set(value);
}

pub(super) fn time(name: &'static str, labels: Labels<'_>, took: Duration) {
    histogram!(name, owned(labels)).record(took);
}

fn owned(labels: Labels<'_>) -> Vec<Label> {
    labels.iter().map(|&(key, value)| Label::new(key, value.to_owned())).collect()
}
