//! An account's `allowance`.

use std::{fmt, time::Duration};

use fleet_core::{
    Scope,
    schedule::{Allowance, Period, Unit},
    time::parse_duration,
};
use jiff::{
    Timestamp,
    civil::{self, DateTime, Time},
    tz::TimeZone,
};
use serde::{
    Deserialize, Deserializer,
    de::{self, value},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AllowanceConfig {
    jobs: Option<u64>,
    tokens: Option<u64>,
    usd: Option<f64>,
    per: String,
    /// A pattern of the models that draw on it.
    pool: Option<String>,
    /// Any moment at which it resets, as text or as a TOML date.
    resets: Option<toml::Value>,
}

/// An untagged enum would do this too, but would lose the line and cause of an error.
pub(super) fn one_or_many<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<AllowanceConfig>, D::Error> {
    struct Visitor;
    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Vec<AllowanceConfig>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(r#"a table like { jobs = 1000, per = "day" }, or a list of them"#)
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            Ok(vec![Deserialize::deserialize(value::MapAccessDeserializer::new(map))?])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(value::SeqAccessDeserializer::new(list))
        }
    }
    from.deserialize_any(Visitor)
}

impl AllowanceConfig {
    pub(super) fn build(self, zone: TimeZone) -> Result<Allowance, String> {
        let (unit, word, amount) = match (self.jobs, self.tokens, self.usd) {
            (Some(jobs), None, None) => (Unit::Jobs, "jobs", jobs as f64),
            (None, Some(tokens), None) => (Unit::Tokens, "tokens", tokens as f64),
            (None, None, Some(usd)) => (Unit::Usd, "usd", usd),
            _ => return Err("an allowance counts exactly one of `jobs`, `tokens` and `usd`".into()),
        };
        if !(amount > 0.0 && amount.is_finite()) {
            return Err(format!("an allowance of {word} must be more than 0"));
        }
        let period = match self.per.to_lowercase().as_str() {
            "hour" => Period::Fixed(Duration::from_hours(1)),
            "day" => Period::Days(1),
            "week" => Period::Days(7),
            "month" => Period::Month,
            other => Period::Fixed(
                parse_duration(other)
                    .ok()
                    .filter(|d| d.as_secs() > 0)
                    .ok_or("`per` is hour, day, week, month or a duration such as 5h")?,
            ),
        };
        let anchor = anchor(self.resets, &zone)
            .ok_or("`resets` is a time such as \"09:00\", a date such as 2027-01-15, or both")?;
        let pool = self.pool.as_ref().map(|pool| format!(" of {pool}")).unwrap_or_default();
        Ok(Allowance {
            label: format!("{word}/{}{pool}", self.per),
            unit,
            amount,
            period,
            anchor: anchor.to_zoned_datetime(zone),
            scope: Scope::only(self.pool),
        })
    }
}

fn anchor(resets: Option<toml::Value>, zone: &TimeZone) -> Option<Timestamp> {
    /// A Monday and the first of a month, so it suits every period.
    const DAY: civil::Date = civil::date(2024, 1, 1);
    let text = match resets {
        None => "00:00".to_owned(),
        Some(toml::Value::String(text)) => text,
        Some(date) => date.as_datetime()?.to_string(),
    };
    let local =
        text.parse::<DateTime>().or_else(|_| text.parse::<Time>().map(|t| DAY.to_datetime(t)));
    text.parse().ok().or_else(|| zone.to_timestamp(local.ok()?).ok())
}
