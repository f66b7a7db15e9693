//! What the workers' reports mean for the jobs in a lane. It does no I/O.

use fleet::{Failure, FailureKind};

use crate::protocol::{Lane, Presence, Standing};

#[derive(Debug, PartialEq)]
pub(super) enum Outlook {
    /// A worker is running its jobs, or will when it has a slot.
    Served,
    /// None is, but one has yet to give its verdict.
    Undecided,
    /// Every worker that could serve it is held up. This is the cause that ends soonest.
    Blocked(Failure),
    /// No worker that is there could ever serve it, for these reasons.
    Refused { reasons: String, lacks_accounts: bool },
    /// No worker is there for it.
    Unattended,
}

impl Outlook {
    pub(super) fn of(id: &str, lane: &Lane, roster: &[Presence]) -> Self {
        if roster.iter().any(|worker| worker.running.values().any(|running| running == id)) {
            return Self::Served;
        }
        let (mut undecided, mut obstacles, mut refusals) = (false, Vec::new(), Vec::new());
        let mut lacks_accounts = true;
        for worker in roster.iter().filter(|worker| !worker.draining && lane.admits(&worker.name)) {
            match worker.lanes.get(id) {
                Some(Standing::Able) => return Self::Served,
                Some(Standing::Blocked(failure)) => obstacles.push((&worker.name, failure)),
                Some(standing @ (Standing::Unfit(reason) | Standing::LacksAccounts(reason))) => {
                    lacks_accounts &= matches!(standing, Standing::LacksAccounts(_));
                    refusals.push(format!("{}: {reason}", worker.name));
                }
                None => undecided = true,
            }
        }
        let soonest = obstacles.into_iter().min_by_key(|(_, failure)| failure.lifting_order());
        match soonest {
            _ if undecided => Self::Undecided,
            Some((worker, failure)) => {
                let cause = failure.kind.because(format!("on {worker}, {failure}"));
                Self::Blocked(cause.until(failure.retry_at))
            }
            None if refusals.is_empty() => Self::Unattended,
            None => Self::Refused {
                reasons: format!("no worker can serve the job ({})", refusals.join("; ")),
                lacks_accounts,
            },
        }
    }

    /// What the lane's jobs are waiting for, other than a slot.
    pub(super) fn obstacle(self) -> Option<Failure> {
        match self {
            Self::Served | Self::Undecided => None,
            Self::Blocked(failure) => Some(failure),
            Self::Refused { reasons, .. } => Some(FailureKind::Unavailable.because(reasons)),
            Self::Unattended => Some(
                FailureKind::Unavailable
                    .because("no worker is connected")
                    .advise("Start one with `fleet-cluster worker`"),
            ),
        }
    }
}
