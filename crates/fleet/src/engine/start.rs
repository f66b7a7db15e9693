//! Fills free slots: asks the scheduler about the first job of each lane, and acts on the answer.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    path::Path,
};

use fleet_core::{
    Event, Failure, Hint, Workspace,
    lifecycle::{Input, advance},
    schedule::{Action, Demand, Obstacle, Waiter, has_time_on},
    time::{after, between, moment},
};
use jiff::Timestamp;

use super::{
    Engine, Probe, Routed, Session,
    launch::Choice,
    queue::{LaneId, Obstacles},
};
use crate::{Result, ids::CallerId, setup::Setup, step::Signal};

/// For each account whose slots a job here waits for, the most urgent such job.
type Lines = HashMap<usize, Waiter>;

/// What came of asking about a lane.
enum Asked {
    /// Its first job has left it.
    Moved,
    /// It waits. So will any lane that met the same obstacles, if they are given.
    Waits(Option<Obstacles>),
}

impl Engine {
    pub(super) fn fill_slots(&mut self) -> Result<()> {
        self.probe_accounts_in_use();
        let mut to_ask = BinaryHeap::new();
        for caller in Vec::from_iter(self.sessions.keys().copied()) {
            self.with_session(caller, |engine, session| {
                engine.wake_follow_up(session)?;
                engine.wake(session)?;
                engine.watch_deadline(session);
                engine.start_checks(caller, session)?;
                if session.may_start() {
                    to_ask.extend(session.queue.to_ask().map(|place| Reverse((place, caller))));
                }
                Result::<()>::Ok(())
            })?;
        }

        let mut lines = Lines::new();
        while let Some(Reverse((place, caller))) = to_ask.pop() {
            let next = self.with_session(caller, |engine, session| {
                if !session.may_start() {
                    return Result::<_>::Ok(None);
                }
                Ok(match engine.ask(caller, session, place.1, &mut lines)? {
                    Asked::Moved => session.queue.after(place),
                    Asked::Waits(obstacles) => session.queue.file(place, obstacles),
                })
            })?;
            to_ask.extend(next.map(|place| Reverse((place, caller))));
        }
        self.take_places(lines);
        Ok(())
    }

    /// Quota is read while jobs run too, so that they can be stopped before they are billed.
    fn probe_accounts_in_use(&mut self) {
        let mut in_use = vec![false; self.accounts.len()];
        for attempt in self.attempts.values() {
            in_use[attempt.slot.account] = true;
        }
        for account in (0..in_use.len()).filter(|&account| in_use[account]) {
            let due = self.probe(account, Probe::WhenDue);
            self.alarm.set(due);
        }
    }

    fn wake(&mut self, session: &mut Session) -> Result<()> {
        // Jobs that an earlier run left half done get their trees before any other can start.
        for ticket in std::mem::take(&mut session.half_done) {
            if let Some(tree) = ticket.spec.exclusive_tree() {
                self.try_lock(&tree.to_string_lossy(), ticket.job)?;
            }
        }
        let next_pause_ends = session.queue.wake(self.now, |name, job| self.is_locked(name, job));
        self.alarm.set(next_pause_ends);
        self.alarm.awaits_others |= session.queue.awaited_lock().is_some();
        Ok(())
    }

    /// Tells other processes which accounts' slots this one is waiting for.
    fn take_places(&mut self, mut lines: Lines) {
        for (index, account) in self.accounts.iter_mut().enumerate() {
            match lines.remove(&index) {
                Some(waiter) => account.join_line(waiter, self.now),
                None => account.leave_line(self.presence.id().as_owner()),
            }
        }
    }

    /// Starts, parks or turns away a lane's first job.
    fn ask(
        &mut self,
        caller: CallerId,
        session: &mut Session,
        lane: LaneId,
        lines: &mut Lines,
    ) -> Result<Asked> {
        let Some((Reverse(priority), _)) = session.queue.head(lane) else {
            return Ok(Asked::Moved);
        };
        let waiter = Waiter { owner: self.presence.id().as_owner(), priority };
        let deadline = after(session.stuck_since.unwrap_or(self.now), session.rules.wait);
        let Some(routed) = self.route_lane(session, lane, waiter, deadline)? else {
            self.alarm.awaits_others = true;
            return Ok(Asked::Waits(None));
        };
        self.alarm.set(routed.decision.review_at);
        let is_alone = session.queue.lane(lane).home.is_some();
        let waits = || Asked::Waits(if is_alone { None } else { shared_obstacles(&routed) });

        if !matches!(routed.decision.action, Action::Park(_)) {
            self.show_unparked(session, lane)?;
        }
        let asked = match routed.decision.action {
            Action::Start(chosen) => {
                self.start(caller, session, lane, &routed, chosen)?;
                Asked::Moved
            }
            Action::Queue => {
                self.wait_for_turn(session, &routed, waiter, lines);
                self.mention_spared(session, &routed);
                waits()
            }
            Action::Park(_) if routed.decision.lifts_at().is_some_and(|at| at <= deadline) => {
                self.park(session, lane, routed.obstruction(&self.setup, &self.local_time()))?;
                waits()
            }
            Action::Park(_) | Action::Refuse => {
                let cause = routed.obstruction(&self.setup, &self.local_time());
                for ticket in session.queue.drain(lane) {
                    self.turn_away(session, ticket, cause.clone())?;
                }
                Asked::Moved
            }
        };
        session.queue.lane(lane).routed = Some(routed);
        Ok(asked)
    }

    /// Decides for a lane, among the accounts that it was last found to fit.
    fn route_lane(
        &mut self,
        session: &mut Session,
        lane: LaneId,
        waiter: Waiter,
        deadline: Timestamp,
    ) -> Result<Option<Routed>> {
        let patience = between(self.now, deadline);
        if let Some(wanted_by) = &mut session.deadline {
            wanted_by.queued = session.queue.len();
        }
        let wanted_by = session.deadline;
        let adjust = |demand: &mut Demand| {
            demand.deadline = wanted_by;
            demand.patience = patience;
            demand.waiter = Some(waiter);
        };
        let is_late = session.is_late;
        let lane = session.queue.lane(lane);
        // A first reading can reveal pools, and so make a catalog matter after all.
        let mut routed = match lane.routed.take() {
            Some(mut routed) if !self.lacks_catalog(&lane.needs) => {
                for offer in &routed.demand.offers {
                    let due = self.probe(offer.account, Probe::WhenDue);
                    self.alarm.set(due);
                }
                adjust(&mut routed.demand);
                routed.decision = self.decide(&mut routed.demand);
                routed
            }
            _ => match self.route(&lane.needs, session.since, adjust)? {
                Some(routed) => routed,
                None => return Ok(None),
            },
        };
        if let Some(home) = lane.home {
            let may_hurry = (is_late || wanted_by.is_some()) && lane.starts_fork();
            self.keep_home(&mut routed, home, may_hurry);
        }
        Ok(Some(routed))
    }

    /// `home` is the account that has the job's conversation. Resuming there is better than handing
    /// the work over, so the job waits for a slot there, though not for a reset.
    /// One that `may_hurry` waits only while its deadline leaves time for that.
    fn keep_home(&mut self, routed: &mut Routed, home: usize, may_hurry: bool) {
        let offers = &routed.demand.offers;
        let Some(at_home) = offers.iter().position(|offer| offer.account == home) else { return };
        let mut only_home =
            Demand { offers: vec![offers[at_home].clone()], ..routed.demand.clone() };
        let mut decision = self.decide(&mut only_home);
        match decision.action {
            Action::Start(_) => {
                routed.decision.action = Action::Start(at_home);
                routed.decision.verdicts[at_home] = decision.verdicts.remove(0);
            }
            Action::Queue => {
                if may_hurry {
                    let review_at = has_time_on(&self.accounts, &routed.demand, at_home, self.now);
                    if review_at.is_none() {
                        return;
                    }
                    self.alarm.set(review_at);
                }
                routed.decision.action = Action::Queue;
                self.alarm.set(decision.review_at);
            }
            Action::Park(_) | Action::Refuse => {}
        }
    }

    fn start(
        &mut self,
        caller: CallerId,
        session: &mut Session,
        lane: LaneId,
        routed: &Routed,
        chosen: usize,
    ) -> Result<()> {
        let ticket = session.queue.pop_unlocked(lane, |name, job| self.is_locked(name, job));
        if let Some(lock) = session.queue.awaited_lock() {
            let mut note = waiting_for(lock, session.batch.is_some(), &self.setup);
            if self.is_held_by_suspended_fleet(lock) {
                note =
                    format!("waiting for a suspended fleet, whose job is halfway through {lock}");
            }
            session.note(&mut self.outbox, note);
            self.alarm.awaits_others = true;
        }
        let Some(ticket) = ticket else { return Ok(()) };
        let fit = routed.offers.fits[chosen].clone();
        if std::mem::take(&mut session.queue.lane(lane).is_parked) {
            let name = &self.setup.accounts[fit.offer.account].name;
            let note = format!("{name} has room again at {}", moment(self.now, &self.local_time()));
            session.note(&mut self.outbox, note);
        }
        let more_coming =
            session.queue.head(lane).is_some() || session.queue.awaited_lock().is_some();
        let reason = routed.reason(chosen, &self.setup, || self.local_time());
        let choice = Choice { fit, reason, more_coming };
        self.launch(caller, session, ticket, choice)
    }

    fn wait_for_turn(
        &mut self,
        session: &mut Session,
        routed: &Routed,
        waiter: Waiter,
        lines: &mut Lines,
    ) {
        self.alarm.awaits_others = true;
        let mut names = Vec::new();
        for account in routed.busy_accounts() {
            lines.entry(account).or_insert(waiter);
            names.push(self.setup.accounts[account].name.as_str());
        }
        if session.batch.is_none() && !names.is_empty() {
            session.note(&mut self.outbox, format!("queued for a slot on {}", names.join(" or ")));
        }
    }

    /// Says why a lane waits, in its first job's record too, since a detached job has no caller.
    fn park(&mut self, session: &mut Session, lane: LaneId, cause: Failure) -> Result<()> {
        session.stuck_since.get_or_insert(self.now);
        session.queue.lane(lane).is_parked = true;
        session.claims.clear();
        self.show_parked(session, lane, &cause.message)?;
        let text = format!("waiting: {cause}");
        let Some((_, job)) = session.queue.head(lane) else { return Ok(()) };
        if !session.is_news(&text) {
            return Ok(());
        }
        let mut row = self.store.job(job)?;
        advance(&mut row.record.life, Input::Park(cause.clone()), &session.policy(), self.now);
        self.store.save_job(job, &row.record)?;
        let waiting = Event::Waiting(cause);
        let note = Event::Note { text };
        self.store.append_events(job, &[waiting.clone(), note.clone()])?;
        if let Some(outlet) = session.outlet_for(&row) {
            self.outbox.publish(&outlet, outlet.signal(waiting));
        }
        self.outbox.publish(&session.outlet, Signal::Event(note));
        Ok(())
    }
}

/// The obstacles that a lane met, unless they could lift sooner for another lane that met the same.
fn shared_obstacles(routed: &Routed) -> Option<Obstacles> {
    let judged = routed.demand.offers.iter().zip(&routed.decision.verdicts);
    let shared = judged.map(|(offer, verdict)| match verdict {
        // These depend on what one more job of its model would cost, and on its ceiling.
        Ok(_) | Err(Obstacle::Reserved { .. } | Obstacle::Unconfirmed { .. }) => None,
        Err(obstacle) => Some((offer.account, obstacle.clone())),
    });
    shared.collect()
}

fn waiting_for(lock: &str, in_batch: bool, setup: &Setup) -> String {
    match (Path::new(lock).is_absolute(), in_batch) {
        (true, true) => setup.advised(
            &format!("jobs that write in {lock} run one at a time"),
            &Hint::Workspace(Workspace::Worktree),
        ),
        (true, false) => format!("waiting for another job that is writing in {lock}"),
        (false, _) => "waiting for another turn of the same conversation".to_owned(),
    }
}
