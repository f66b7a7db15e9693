//! Gives a batch its deadline, and says what comes of that. `schedule::decide` does the planning.

use fleet_core::{schedule::Obstacle, time::moment};

use super::{Accepted, Engine, Routed, Session};
use crate::{Result, ids::CallerId, submit::batch::CheckedBatch};

impl Engine {
    pub(super) fn set_deadline(
        &mut self,
        session: &mut Session,
        checked: &CheckedBatch,
        accepted: &Accepted,
    ) -> Result<()> {
        let continued = accepted.continues.then_some(&accepted.row);
        let Some(due) = checked.due(&self.setup, &self.store, continued)? else { return Ok(()) };
        self.store.set_due(accepted.row.seq, &due)?;
        let Some(at) = due.at else { return Ok(()) };
        let runs = |index: usize| !accepted.carried_over.contains(&accepted.jobs[index]);
        session.deadline = Some(checked.deadline(at, runs));
        session.rules.wait = checked.wait_given(at, &self.setup);
        if at > self.now {
            let note = format!("the batch is wanted by {}", moment(at, &self.local_time()));
            session.note(&mut self.outbox, note);
        }
        Ok(())
    }

    /// Says so once a deadline has passed with work left. The batch then has none.
    pub(super) fn watch_deadline(&mut self, session: &mut Session) {
        let Some(at) = session.deadline.map(|deadline| deadline.at) else { return };
        if self.now < at {
            return self.alarm.set(Some(at));
        }
        session.deadline = None;
        session.is_late = true;
        if !session.is_over() {
            let at = moment(at, &self.local_time());
            let note = format!("the deadline of {at} was missed; the jobs that are left go on");
            session.note(&mut self.outbox, note);
        }
    }

    /// Tells the caller, once for each, of the accounts that a deadline leaves idle.
    pub(super) fn mention_spared(&mut self, session: &mut Session, routed: &Routed) {
        for (offer, verdict) in routed.demand.offers.iter().zip(&routed.decision.verdicts) {
            if matches!(verdict, Err(Obstacle::Spared { .. })) {
                let name = &self.setup.accounts[offer.account].name;
                let note =
                    format!("{name} is left idle while cheaper quota can do the work in time");
                session.note(&mut self.outbox, note);
            }
        }
    }

    /// The accounts whose free slots a caller's next job is not given, each with the reason.
    pub(super) fn idle_accounts(&mut self, caller: CallerId) -> Vec<(String, String)> {
        let now = self.local_time();
        let session = self.sessions.get_mut(&caller).filter(|session| session.may_start());
        let routed = session.and_then(|session| {
            let (_, lane) = session.queue.to_ask().min()?;
            session.queue.lane(lane).routed.as_ref()
        });
        let Some(routed) = routed else { return Vec::new() };
        let judged = routed.demand.offers.iter().zip(&routed.decision.verdicts);
        let idle = judged.filter_map(|(offer, verdict)| match verdict {
            Ok(_) | Err(Obstacle::Busy { .. }) => None,
            Err(why) => Some((self.setup.accounts[offer.account].name.clone(), why.describe(&now))),
        });
        idle.collect()
    }
}
