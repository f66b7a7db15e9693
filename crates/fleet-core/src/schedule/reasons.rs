//! The scheduler's verdicts in words.

use std::time::Duration;

use jiff::ZonedDateTime;

use super::{
    Merit, Obstacle, Stake,
    rank::{Measure, Standing},
};
use crate::{
    FailureKind,
    time::{approximate, moment},
};

impl Obstacle {
    /// Why the account cannot take the job, with times in `now`'s zone.
    pub fn describe(&self, now: &ZonedDateTime) -> String {
        match self {
            Self::Metered => {
                "it is metered; the user must name it in `prefer`, or give it an `allowance`".into()
            }
            Self::OutsidePlan => {
                "its plan does not include the model; `overage = true` would pay for it".into()
            }
            Self::Held(hold) if hold.kind.needs_person() => hold.message.clone(),
            Self::Held(hold) => {
                let what = match hold.kind {
                    FailureKind::Quota => "out of quota",
                    FailureKind::Throttle => "throttled",
                    _ => "unavailable",
                };
                let when = if hold.stated { " until" } else { ", next try at" };
                format!("{what}{when} {} ({})", moment(hold.until, now), hold.message)
            }
            Self::Full { window, used, until } if *used >= 100.0 => {
                format!("{window} window full until {}", moment(*until, now))
            }
            Self::Full { window, used, until } => {
                format!(
                    "{window} window at its ceiling ({used:.0}% used) until {}",
                    moment(*until, now)
                )
            }
            Self::NoCredit { window } => {
                format!(
                    "its {window} leaves no room, and does not reset; add credit, or raise its limit"
                )
            }
            Self::AlwaysKept => {
                "`reserve` keeps it at all hours; shorten its `hours`, or lower its `percent`"
                    .into()
            }
            Self::OwnHours { window, percent, until } => {
                let kept = match window {
                    Some(window) => format!("{percent}% of its {window} window"),
                    None => "it".to_owned(),
                };
                format!("`reserve` keeps {kept} for your own hours, until {}", moment(*until, now))
            }
            Self::Spared { by } => {
                format!("not needed, since cheaper quota can do the work by {}", moment(*by, now))
            }
            Self::Unread { .. } => "its quota is being read".into(),
            Self::Unconfirmed { window, .. } => {
                format!("its {window} window looks full; the next reading will tell")
            }
            Self::Blind { stake, problem, until } => {
                let cause = unreadable(*stake, problem.as_deref());
                format!("{cause}; next try at {}", moment(*until, now))
            }
            Self::Unmeasured { stake, problem } => {
                let remedy = match stake {
                    Stake::Ceiling => "give it an `allowance`, or remove the ceiling",
                    Stake::Reserve => "give it an `allowance`, or remove the reserve",
                    Stake::Bill => "give it an `allowance`, or `overage = true`",
                };
                format!("{}; {remedy}", unreadable(*stake, problem.as_deref()))
            }
            Self::Scouted => "one job has gone first, to find out its quota".into(),
            Self::Reserved { window } => {
                format!("running jobs may use the rest of its {window} window")
            }
            Self::Proving { .. } => "one job goes first, to see that the account works".into(),
            Self::Busy { slots } => format!("no slot is free ({slots} in use)"),
            Self::Paced { .. } => "`starts_per_minute` allows no start yet".into(),
        }
    }
}

fn unreadable(stake: Stake, problem: Option<&str>) -> String {
    let risk = match stake {
        Stake::Ceiling => "a `ceiling` applies",
        Stake::Reserve => "a `reserve` applies",
        Stake::Bill => "overage would be billed",
    };
    let why = problem.unwrap_or("the vendor gives no fresh figures");
    format!("{risk} and its quota cannot be read ({why})")
}

impl Merit {
    /// What speaks for or against an eligible account.
    pub fn describe(&self) -> String {
        let measure = match self.measure {
            Measure::Order => "has room".into(),
            Measure::Expiry { slack: Some(hours), .. } if hours <= 0.0 => {
                "some of its quota is likely to expire unused".into()
            }
            Measure::Expiry { slack: Some(hours), .. } => {
                let slack = Duration::try_from_secs_f64(hours * 3600.0).unwrap_or(Duration::MAX);
                format!("it can idle for about {} before quota goes to waste", approximate(slack))
            }
            Measure::Expiry { lag, .. } if lag.abs() < 0.005 => "on an even pace".into(),
            Measure::Expiry { lag, .. } if lag >= 0.0 => {
                format!("{:.0}% of its quota is on course to expire unused", lag * 100.0)
            }
            Measure::Expiry { lag, .. } => format!("{:.0}% ahead of its pace", -lag * 100.0),
            Measure::Headroom(left) => format!("{left:.0}% left in its tightest window"),
            Measure::Time(Some(seconds), _) => format!("{seconds:.1} s per job"),
            Measure::Time(None, true) => "not timed yet; offers a fast model".into(),
            Measure::Time(None, false) => "not timed yet".into(),
            Measure::Load(_) => "quota unknown".into(),
        };
        match self.standing {
            Standing::Ample | Standing::Unknown => measure,
            Standing::Scouting => format!("{measure}; one job will find out"),
            Standing::NearLimit => format!("{measure}; within a few jobs of a limit"),
            Standing::Metered => format!("{measure}; metered, so plans go first"),
            Standing::Scraps(_) => "less than a usual job's worth is left".into(),
            Standing::Overage => "its plan is spent; overage is allowed".into(),
            Standing::MaybeMended => "it failed earlier; it is tried if nothing else can be".into(),
        }
    }
}
