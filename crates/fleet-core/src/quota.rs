//! What a vendor says about an account's limits.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Scope, text::keywords};

keywords! {
    /// Who pays for an account's work.
    pub enum Billing as "billing" {
        /// A subscription that is already paid for.
        Plan = "plan",
        /// Each token is billed.
        Metered = "metered",
    }
}

/// One limit of an account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Its name, such as `5h` or `auto`.
    pub label: String,
    /// How much is used, from 0 to 100.
    pub used_percent: f64,
    /// When it is next empty.
    #[serde(default)]
    pub resets_at: Option<Timestamp>,
    /// Its length in seconds.
    #[serde(default)]
    pub length_s: Option<u64>,
    /// The models that draw on it.
    #[serde(flatten)]
    pub scope: Scope,
}

impl Window {
    /// A window for every model, of unknown length and reset.
    pub fn new(label: impl Into<String>, used_percent: f64) -> Self {
        Self {
            label: label.into(),
            used_percent: used_percent.clamp(0.0, 100.0),
            ..Self::default()
        }
    }

    /// Sets when the window is next empty.
    pub fn resetting(mut self, at: impl Into<Option<Timestamp>>) -> Self {
        self.resets_at = at.into();
        self
    }

    /// Sets the window's length.
    pub fn lasting(mut self, length: impl Into<Option<Duration>>) -> Self {
        self.length_s = length.into().map(|length| length.as_secs());
        self
    }

    /// Sets the models that draw on the window.
    pub fn only(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }
}

/// Money spent in the current period, in US dollars.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// The amount so far.
    pub used_usd: f64,
    /// The most it may reach.
    pub limit_usd: Option<f64>,
}

/// Money that was paid in advance, and is not spent yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    /// The amount.
    pub amount: f64,
    /// Its currency, such as `USD`.
    pub currency: String,
}

/// A reading of an account's quota. Whatever is left out is unknown, and erases nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    /// The windows whose use is known.
    pub windows: Vec<Window>,
    /// Whether the account draws on a plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billing: Option<Billing>,
    /// Whether a full window goes on working and bills, where most would block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bills_overage: Option<bool>,
    /// The models that the plan does not include, which cost money from the first token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside_plan: Option<Scope>,
    /// The plan's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// Where the reading came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The value of the work that the plan has covered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub included: Option<Spend>,
    /// What has been billed on top of the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_demand: Option<Spend>,
    /// What an account that pays by use has left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub balance: Option<Balance>,
    /// When the figures were true, if they come from a cache. Where the cache does not say, it is
    /// the earliest that they can date from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Timestamp>,
    /// Why the windows could not be read, when only the account's plan could be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl FromIterator<Window> for Quota {
    fn from_iter<I: IntoIterator<Item = Window>>(windows: I) -> Self {
        Self { windows: windows.into_iter().collect(), ..Self::default() }
    }
}
