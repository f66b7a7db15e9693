//! Turns the dashboard's answers into a quota reading.
//!
//! They are protobuf JSON: money is in cents, times are in milliseconds, large integers come as
//! strings, and most fields are left out when they are zero.

use std::time::Duration;

use fleet_core::{Billing, Quota, Scope, Spend, Window, time::between};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::plan::is_team_plan;
use crate::cursor::models;

/// The plans with no pool for third-party models, besides the weekly ones.
const WITHOUT_OTHER_POOL: [&str; 3] = ["Free", "Hobby", "Start"];
const LONGEST_WEEK: Duration = Duration::from_hours(8 * 24);

/// A number that may be written as a string, or be absent.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Value")]
struct Figure(Option<f64>);

impl From<Value> for Figure {
    fn from(value: Value) -> Self {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        Self(number.filter(|number| number.is_finite()))
    }
}

impl Figure {
    fn positive(self) -> Option<f64> {
        self.0.filter(|number| *number > 0.0)
    }

    fn time(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.positive()? as i64).ok()
    }
}

/// The answer to `GetCurrentPeriodUsage`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PeriodUsage {
    billing_cycle_start: Figure,
    billing_cycle_end: Figure,
    plan_usage: Option<PlanUsage>,
    spend_limit_usage: Option<OnDemand>,
    auto_bucket_models: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PlanUsage {
    total_spend: Figure,
    included_spend: Figure,
    remaining: Figure,
    limit: Figure,
    auto_percent_used: Figure,
    api_percent_used: Figure,
    total_percent_used: Figure,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OnDemand {
    limit_type: Option<String>,
    total_spend: Figure,
    individual_limit: Figure,
    individual_used: Figure,
    pooled_limit: Figure,
    pooled_used: Figure,
    overall_limit: Figure,
    overall_used: Figure,
}

/// The answer to `GetPlanInfo`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PlanAnswer {
    plan_info: Plan,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Plan {
    plan_name: Option<String>,
    included_usage_period: Option<String>,
    included_usage_resets_at: Figure,
}

/// The answer to `GetHardLimit`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HardLimit {
    hard_limit: Figure,
    no_usage_based_allowed: bool,
}

/// The answer to `GetCreditGrantsBalance`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Credit {
    credit_balance_cents: Figure,
}

impl PlanUsage {
    /// The cents of the plan that are spent, where it is measured in cents at all.
    fn spent(&self, is_team: bool) -> Option<f64> {
        let (included, total) = (self.included_spend.0, self.total_spend.0);
        let stated = if is_team { total.or(included) } else { included.or(total) };
        stated.or_else(|| Some(self.limit.positive()? - self.remaining.0?))
    }

    /// Spend over limit is not what Cursor's percentages measure, so it never stands beside them.
    fn total_percent(&self, is_team: bool) -> Option<f64> {
        let has_pools = self.auto_percent_used.0.or(self.api_percent_used.0).is_some();
        let by_spend = || Some(100.0 * self.spent(is_team)? / self.limit.positive()?);
        self.total_percent_used.0.or_else(|| by_spend().filter(|_| !has_pools))
    }
}

impl OnDemand {
    fn is_team(&self) -> bool {
        self.limit_type.as_deref() == Some("team") || self.pooled_limit.positive().is_some()
    }

    /// The spend under the narrowest limit that is set.
    fn spend(&self) -> Option<Spend> {
        let limits = [
            (self.individual_used, self.individual_limit),
            (self.overall_used, self.overall_limit),
            (self.pooled_used, self.pooled_limit),
        ];
        match limits.into_iter().find(|(_, limit)| limit.positive().is_some()) {
            Some((used, limit)) => Some(dollars(used.0.unwrap_or_default(), limit)),
            None => (self.individual_used.positive().or(self.total_spend.positive()))
                .map(|used| dollars(used, Figure(None))),
        }
    }
}

fn dollars(used: f64, limit: Figure) -> Spend {
    Spend { used_usd: used / 100.0, limit_usd: limit.positive().map(|cents| cents / 100.0) }
}

/// The reading that the four answers make. Only the first is needed.
///
/// What a reading leaves out keeps its earlier value, so "none" is said wherever it is known.
pub(super) fn assemble(
    usage: PeriodUsage,
    plan: Option<PlanAnswer>,
    hard_limit: Option<HardLimit>,
    credit: Option<Credit>,
) -> Quota {
    let knows_limits = hard_limit.is_some() && credit.is_some();
    let (hard_limit, credit) = (hard_limit.unwrap_or_default(), credit.unwrap_or_default());
    let plan = plan.unwrap_or_default().plan_info;
    let nothing_billed = usage.spend_limit_usage.as_ref().map(|_| dollars(0.0, Figure(None)));
    let (used, on_demand) =
        (usage.plan_usage.unwrap_or_default(), usage.spend_limit_usage.unwrap_or_default());
    let (start, end) = (usage.billing_cycle_start.time(), usage.billing_cycle_end.time());
    let length = start.zip(end).map(|(start, end)| between(start, end)).filter(|l| !l.is_zero());
    let is_weekly = match &plan.included_usage_period {
        Some(period) => period.ends_with("WEEKLY"),
        None => used.api_percent_used.0.is_none() && length.is_some_and(|l| l <= LONGEST_WEEK),
    };

    // Teams have on-demand on unless an administrator has turned it off.
    let has_on_demand = on_demand.is_team()
        || plan.plan_name.as_deref().is_some_and(is_team_plan)
        || on_demand.spend().is_some()
        || hard_limit.hard_limit.positive().is_some();
    let bills = credit.credit_balance_cents.positive().is_some()
        || has_on_demand && !hard_limit.no_usage_based_allowed;

    let mut own = models::own_pool().models;
    own.extend(usage.auto_bucket_models.into_iter().filter(|id| !models::own_pool().contains(id)));
    // `auto` may pick a third-party model. That matters only where a full pool bills for it.
    let mut never_other = own.clone();
    never_other.retain(|id| !(bills && models::ROUTED.contains(&id.as_str())));
    let pools = [
        ("total", used.total_percent(on_demand.is_team()), Scope::default()),
        (models::OWN_POOL, used.auto_percent_used.0, Scope::only(&own)),
        (models::OTHER_POOL, used.api_percent_used.0, Scope::except(never_other)),
    ];
    let reset = end.or(plan.included_usage_resets_at.time());
    let windows = pools.into_iter().filter_map(|(label, percent, scope)| {
        Some(Window::new(label, percent?).resetting(reset).lasting(length).only(scope))
    });

    let is_basic = plan.plan_name.as_deref().map(|name| WITHOUT_OTHER_POOL.contains(&name));
    // A weekly plan's automatic top-ups show in none of the answers, so they are taken to be on.
    let may_bill = bills || is_weekly && !hard_limit.no_usage_based_allowed;
    Quota {
        billing: Some(Billing::Plan),
        bills_overage: (may_bill || knows_limits).then_some(may_bill),
        outside_plan: match (is_weekly, is_basic) {
            (true, _) | (_, Some(true)) => Some(Scope::except(&own)),
            (false, Some(false)) => Some(Scope::except(["*"])),
            (false, None) => None,
        },
        plan: plan.plan_name,
        included: used.spent(on_demand.is_team()).map(|cents| dollars(cents, used.limit)),
        on_demand: on_demand.spend().or(nothing_billed),
        ..windows.collect()
    }
}
