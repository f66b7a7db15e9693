//! What is known of an account's plan when its dashboard cannot be read.

use std::time::Duration;

use fleet_core::{Quota, time::after};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Profile,
    cursor::state::{self, Memo},
};

/// A word in the name of each plan that a team buys. `Business` is the older name of `Teams`.
const TEAM_PLANS: [&str; 3] = ["team", "business", "enterprise"];
const REMEMBERED_FOR: Duration = Duration::from_hours(30 * 24);
/// How long on-demand spending is taken to stay off. An administrator can turn it on at any time.
const STAYS_OFF_FOR: Duration = Duration::from_hours(24);

/// An account's plan, as something other than the dashboard states it.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Plan {
    pub(crate) name: Option<String>,
    /// A team has on-demand spending on, unless an administrator has turned it off.
    pub(crate) is_team: bool,
}

impl Plan {
    pub(crate) fn named(name: Option<String>) -> Self {
        Self { is_team: name.as_deref().is_some_and(is_team_plan), name }
    }
}

pub(super) fn is_team_plan(name: &str) -> bool {
    let name = name.to_lowercase();
    TEAM_PLANS.iter().any(|word| name.contains(word))
}

/// What the last whole reading, by any process, showed of the plan.
#[derive(Deserialize, Serialize)]
pub(super) struct LastSeen {
    /// The team that the CLI was switched to. The rest says nothing about another.
    active_team: Option<i64>,
    pub(super) name: Option<String>,
    cannot_bill_until: Option<Timestamp>,
}

impl LastSeen {
    pub(super) fn keep(profile: &Profile, active_team: Option<i64>, quota: &Quota) {
        let cannot_bill = quota.bills_overage == Some(false);
        let seen = Self {
            active_team,
            name: quota.plan.clone(),
            cannot_bill_until: cannot_bill.then(|| after(profile.host.now(), STAYS_OFF_FOR)),
        };
        memo(profile).keep(&serde_json::json!(seen).to_string(), REMEMBERED_FOR);
    }

    pub(super) fn recall(profile: &Profile, active_team: Option<i64>) -> Option<Self> {
        let (_, text) = memo(profile).recall()?;
        let seen: Self = serde_json::from_str(&text).ok()?;
        (seen.active_team == active_team).then_some(seen)
    }

    pub(super) fn cannot_bill(&self, now: Timestamp) -> bool {
        self.cannot_bill_until.is_some_and(|until| until > now)
    }
}

fn memo(profile: &Profile) -> Memo<'_> {
    Memo::at(&profile.host, state::account_dir(profile).join("plan"))
}
