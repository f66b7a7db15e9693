//! An account's `reserve`.

use fleet_core::schedule::Reserve;
use fleet_process::Host;
use jiff::tz::TimeZone;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table like { percent = 60, hours = \"Mon-Fri 09:00-18:00\" }"
)]
pub(super) struct ReserveConfig {
    percent: f64,
    hours: String,
    /// The person's time zone, where that is not the machine's.
    zone: Option<String>,
}

impl ReserveConfig {
    pub(super) fn build(self, host: &Host) -> Result<Reserve, String> {
        let zone = match &self.zone {
            Some(name) => TimeZone::get(name).map_err(|_| {
                format!("this machine knows no time zone `{name}`; write it like \"Europe/Berlin\"")
            })?,
            None => host.zone(None),
        };
        Reserve::new(self.percent, self.hours.parse()?, zone)
    }
}
