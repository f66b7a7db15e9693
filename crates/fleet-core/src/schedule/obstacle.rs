//! What keeps a job off an account, and for how long.

use jiff::Timestamp;

use super::{FIRST_READING_PATIENCE, Hold, Stake};
use crate::{FailureKind, time::after};

/// Why an account cannot take a job now.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// It bills by the token, and was neither named nor given an allowance.
    Metered,
    /// Its plan does not include the model.
    OutsidePlan,
    /// It failed lately.
    Held(Box<Hold>),
    /// A window has reached the ceiling.
    Full {
        /// The window's label.
        window: String,
        /// The percentage used.
        used: f64,
        /// When it resets.
        until: Timestamp,
    },
    /// Its money is spent, or at the ceiling, and no reset will bring more.
    NoCredit {
        /// The window's label.
        window: String,
    },
    /// The person's own hours never end, and the whole account is kept for them.
    AlwaysKept,
    /// What is left is kept for the person's own hours.
    OwnHours {
        /// The window's label; `None` if the whole account is kept.
        window: Option<String>,
        /// The percentage that is kept.
        percent: f64,
        /// When jobs may use it again.
        until: Timestamp,
    },
    /// It has room, and the batch can be done in time on cheaper quota.
    Spared {
        /// The batch's deadline.
        by: Timestamp,
    },
    /// Its quota is being read, and no earlier reading will do.
    Unread {
        /// When the probe began, if it has.
        asked_at: Option<Timestamp>,
    },
    /// A window looks full, and the next reading will tell.
    Unconfirmed {
        /// The window's label.
        window: String,
        /// When that reading is due, unless it is being taken now.
        due_at: Option<Timestamp>,
    },
    /// It needs a fresh reading, and none can be had just now.
    Blind {
        /// What the reading is needed for.
        stake: Stake,
        /// Why the last probe failed, if it did.
        problem: Option<String>,
        /// When the next try at a reading is due.
        until: Timestamp,
    },
    /// It needs a reading, and has no way to get one until a person acts.
    Unmeasured {
        /// What the reading is needed for.
        stake: Stake,
        /// Why the last probe failed, if it did.
        problem: Option<String>,
    },
    /// It needs a fresh reading, and a job has gone first to bring one.
    Scouted,
    /// Running jobs are expected to use what is left of a window.
    Reserved {
        /// The window's label.
        window: String,
    },
    /// One job has gone first, to test the login or a reset.
    Proving {
        /// When the others stop waiting for it.
        until: Timestamp,
    },
    /// Every slot is taken.
    Busy {
        /// How many there are.
        slots: usize,
    },
    /// Another start now would pass `starts_per_minute`.
    Paced {
        /// When the next is allowed.
        until: Timestamp,
    },
}

impl Obstacle {
    /// Whether it passes in the ordinary course of work.
    pub(super) fn passes_soon(&self) -> bool {
        match self {
            Self::Held(hold) => hold.is_brief(),
            Self::Metered | Self::OutsidePlan | Self::Unmeasured { .. } => false,
            Self::NoCredit { .. } | Self::AlwaysKept => false,
            Self::Full { .. } | Self::Blind { .. } | Self::OwnHours { .. } => false,
            _ => true,
        }
    }

    /// When it should lift, if it is a reset or an outage that can be waited for.
    pub fn lifts_at(&self) -> Option<Timestamp> {
        match self {
            Self::Held(hold) if !hold.kind.needs_person() => Some(hold.until),
            Self::Full { until, .. } | Self::Blind { until, .. } => Some(*until),
            Self::OwnHours { until, .. } => Some(*until),
            _ => None,
        }
    }

    /// Of two windows' obstacles, the one that lasts longer is the real wait.
    pub(super) fn outlasts(&self, other: &Self) -> bool {
        let end = |it: &Self| (matches!(it, Self::NoCredit { .. }), it.lifts_at());
        end(self) > end(other)
    }

    pub(super) fn review_at(&self) -> Option<Timestamp> {
        match self {
            Self::Held(hold) => Some(hold.until),
            Self::Proving { until } | Self::Paced { until } => Some(*until),
            Self::Unconfirmed { due_at, .. } => *due_at,
            Self::Unread { asked_at } => asked_at.map(|at| after(at, FIRST_READING_PATIENCE)),
            _ => self.lifts_at(),
        }
    }

    pub(super) fn kind(&self) -> FailureKind {
        match self {
            Self::Held(hold) => hold.kind,
            Self::Metered | Self::OutsidePlan | Self::NoCredit { .. } => FailureKind::Billing,
            Self::AlwaysKept => FailureKind::Policy,
            Self::Unmeasured { stake: Stake::Bill, .. } => FailureKind::Billing,
            Self::Unmeasured { stake: Stake::Ceiling | Stake::Reserve, .. } => FailureKind::Policy,
            _ => FailureKind::Quota,
        }
    }
}
