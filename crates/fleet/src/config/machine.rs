//! The table `[machine]`, and the variable that outranks it.

use fleet_process::Host;
use serde::Deserialize;

use crate::{Result, error::refuse};

const KEEP_AWAKE: &str = "FLEET_KEEP_AWAKE";

/// How fleet treats the machine that it runs on.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Machine {
    pub(super) keep_awake: Option<bool>,
}

pub(super) fn keep_awake_variable(host: &Host) -> Result<Option<bool>> {
    match host.var(KEEP_AWAKE) {
        None => Ok(None),
        Some("true" | "1") => Ok(Some(true)),
        Some("false" | "0") => Ok(Some(false)),
        Some(other) => refuse!("{KEEP_AWAKE} must be `true` or `false`, and is {other:?}"),
    }
}
