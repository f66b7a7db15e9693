//! The state of an account at a made-up provider.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Dialogue, UNKNOWN_MODEL};

/// A way for a provider to refuse a request. Its name in lower case is the word after `FAIL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// The plan's window is spent.
    Limit,
    /// The key or login is refused.
    Auth,
    /// Too many requests just now.
    Throttle,
    /// The balance is empty.
    Credit,
    /// An internal error.
    Server,
    /// The service is overloaded.
    Overloaded,
    /// There is no such model.
    Model,
    /// The conversation is too long.
    Context,
    /// The account is refused with a 400, in words that fleet does not know.
    Terms,
}

/// An account. The default is healthy, with a quarter of its short window used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// What every completion fails with.
    pub fault: Option<Fault>,
    /// How much of the five-hour window is used.
    pub used_percent: f64,
    /// How much of the weekly window is used.
    pub weekly_percent: f64,
    /// When the five-hour window resets, in seconds since the epoch.
    pub resets_at: i64,
    /// Whether a full window goes on working, and bills.
    pub overage: bool,
    /// Whether Claude's replies are paid for with usage credits, though no window is full.
    pub on_credits: bool,
    /// Whether Claude's replies tell of windows, which those to a seat that pays by use do not.
    pub has_windows: bool,
}

impl Default for Account {
    fn default() -> Self {
        const HOUR: i64 = 3600;
        let resets_at = (Timestamp::now().as_second() / HOUR + 3) * HOUR;
        Self {
            fault: None,
            used_percent: 25.0,
            weekly_percent: 40.0,
            resets_at,
            overage: false,
            on_credits: false,
            has_windows: true,
        }
    }
}

impl Account {
    /// An account whose every completion fails.
    pub fn failing(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }.after(fault)
    }

    /// The account as it reports itself along with `fault`.
    pub fn after(self, fault: Fault) -> Self {
        Self { used_percent: if fault == Fault::Limit { 100.0 } else { self.used_percent }, ..self }
    }

    /// When the weekly window resets.
    pub fn week_resets_at(&self) -> i64 {
        self.resets_at + 3 * 86400
    }

    /// When the month of usage credits ends.
    pub fn credits_reset_at(&self) -> i64 {
        self.resets_at + 20 * 86400
    }

    /// What `model` does next in `dialogue` on this account, or how it fails.
    pub fn reply(&self, model: &str, dialogue: &Dialogue) -> Result<Vec<Action>, Fault> {
        match self.fault {
            Some(fault) => Err(fault),
            None if model.contains(UNKNOWN_MODEL) => Err(Fault::Model),
            None => dialogue.reply(),
        }
    }
}
