//! Fills free slots: asks the scheduler about each lane's first job, and acts on the answer.

use std::{cmp::Reverse, collections::BinaryHeap, path::Path};

use fleet_core::{
    Failure, FailureKind,
    schedule::{Action, Decision, Demand, Merit, Obstacle, Waiter},
    text,
    time::{after, between, moment},
};
use jiff::Timestamp;

use super::{Board, Dispatcher, Probe, Session, launch::Choice};
use crate::{Result, offers::Fit};

impl Dispatcher {
    pub(super) fn fill_slots(&mut self) -> Result<()> {
        self.queued = false;
        let board = &mut self.board;
        let mut heads = BinaryHeap::new();
        let mut reviews = Vec::new();
        for (&id, session) in &mut self.sessions {
            session.reclaim_trees(board)?;
            for (index, lane) in session.queue.lanes.iter_mut().enumerate() {
                reviews.extend(lane.wake(board.now, |name, job| board.is_locked(name, job)));
                heads.extend(lane.head().map(|rank| Reverse((rank, id, index))));
                self.queued |= lane.awaited_lock().is_some();
            }
        }
        // Quota is read while jobs run too, so that they can be stopped before they are billed.
        let mut in_use = vec![false; board.accounts.len()];
        self.running.values().for_each(|running| in_use[running.account] = true);
        reviews.extend(
            (0..in_use.len()).filter(|&i| in_use[i]).filter_map(|i| board.probe(i, Probe::WhenDue)),
        );
        self.review_at = reviews.into_iter().min();

        while let Some(Reverse((_, id, index))) = heads.pop() {
            let mut session = self.sessions.remove(&id).expect("a session outlives its lanes");
            let started =
                if session.may_start() { self.advance(id, &mut session, index) } else { Ok(false) };
            let next = session.queue.lanes[index].head();
            self.sessions.insert(id, session);
            if started? {
                heads.extend(next.map(|rank| Reverse((rank, id, index))));
            }
        }
        self.take_places();
        Ok(())
    }

    /// Tells other processes which accounts' slots this one is waiting for.
    fn take_places(&mut self) {
        let (owner, now) = (self.board.holder().cast_unsigned(), self.board.now);
        for (index, account) in self.board.accounts.iter_mut().enumerate() {
            match self.in_line.remove(&index) {
                Some(waiter) => account.join_line(waiter, now),
                None => account.leave_line(owner),
            }
        }
    }

    /// Starts, parks or gives up a lane's first job. Says whether it started.
    fn advance(&mut self, id: u64, session: &mut Session, index: usize) -> Result<bool> {
        let board = &mut self.board;
        let lane = &mut session.queue.lanes[index];
        let candidates = match &lane.route {
            Some((fits, _)) => fits.iter().map(|fit| fit.offer.account).collect(),
            None => lane.needs.able(&board.setup),
        };
        let probe_due =
            candidates.into_iter().filter_map(|account| board.probe(account, Probe::WhenDue)).min();
        self.review_at = earliest(self.review_at, probe_due);
        // A first reading can reveal pools, and so make a catalog matter after all.
        if lane.route.is_none() || board.lacks_catalog(&lane.needs) {
            lane.route = None;
            let Some(offers) = board.offers(&lane.needs)? else {
                self.queued = true;
                return Ok(false);
            };
            if let Err(error) = offers.check(&board.setup) {
                return give_up_lane(
                    board,
                    session,
                    index,
                    &FailureKind::Invalid.because(error.to_string()),
                );
            }
            let demand = lane.needs.demand(&offers.fits, session.since);
            lane.route = Some((offers.fits, demand));
        }
        let priority = lane.head().map_or(0, |(Reverse(priority), _)| priority);
        let waiter = Waiter { owner: board.holder().cast_unsigned(), priority };
        let (fits, demand) = lane.route.as_mut().expect("it was just routed");
        let deadline = after(session.stuck_since.unwrap_or(board.now), session.rules.wait);
        demand.patience = between(board.now, deadline);
        demand.waiter = Some(waiter);
        let decision = decide_near_home(board, demand, lane.home);
        self.review_at = earliest(self.review_at, decision.review_at);

        match decision.action {
            Action::Start(chosen) => {
                let (fit, reason) = (fits[chosen].clone(), reason(board, fits, &decision, chosen));
                let ticket = lane.pop_unlocked(|name, job| board.is_locked(name, job));
                let choice = Choice { fit, reason, more_coming: lane.len() > 0 };
                if let Some(lock) = lane.awaited_lock() {
                    let note = waiting_for(lock, session.batch.is_some());
                    session.note(board, note);
                    self.queued = true;
                }
                let Some(ticket) = ticket else { return Ok(false) };
                if std::mem::take(&mut session.queue.lanes[index].parked) {
                    let name = &board.setup.accounts[choice.fit.offer.account].name;
                    let now = moment(board.now, &board.local_time());
                    session.note(board, format!("{name} has room again at {now}"));
                }
                let running = choice.launch(board, id, session, ticket)?;
                self.running.insert(running.row.seq, running);
                return Ok(true);
            }
            Action::Queue => {
                self.queued = true;
                let busy = busy_accounts(fits, &decision);
                for &account in &busy {
                    self.in_line.entry(account).or_insert(waiter);
                }
                if session.batch.is_none() && !busy.is_empty() {
                    let names = busy.iter().map(|&account| &*board.setup.accounts[account].name);
                    let note =
                        format!("queued for a slot on {}", Vec::from_iter(names).join(" or "));
                    session.note(board, note);
                }
            }
            Action::Park(_) if decision.lifts_at().is_some_and(|at| at <= deadline) => {
                let cause = obstruction(board, fits, &decision);
                session.stuck_since.get_or_insert(board.now);
                session.queue.lanes[index].parked = true;
                if let Some((_, job)) = session.queue.lanes[index].head() {
                    session.note_wait(board, job, &cause)?;
                }
            }
            Action::Park(_) | Action::Refuse => {
                let cause = obstruction(board, fits, &decision);
                return give_up_lane(board, session, index, &cause);
            }
        }
        Ok(false)
    }

    /// Stops the jobs on an account that have begun to cost money, so that they move.
    pub(crate) fn stop_overruns(&self, account: usize) {
        for running in self.running.values().filter(|running| running.account == account) {
            if let Some(failure) =
                self.board.accounts[account].overrun(&running.claim, self.board.now)
            {
                running.interrupt(failure);
            }
        }
    }
}

fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

/// The accounts on which the job lacks only a slot.
pub(crate) fn busy_accounts(fits: &[Fit], decision: &Decision) -> Vec<usize> {
    let judged = fits.iter().zip(&decision.verdicts);
    let busy = judged.filter(|(_, verdict)| matches!(verdict, Err(Obstacle::Busy { .. })));
    busy.map(|(fit, _)| fit.offer.account).collect()
}

/// Resuming beats handing over, so a job waits for a slot at its `home`, though not for a reset.
fn decide_near_home(board: &mut Board, demand: &mut Demand, home: Option<usize>) -> Decision {
    let mut decision = board.decide(demand);
    if let Some(at_home) = demand.offers.iter().position(|offer| Some(offer.account) == home) {
        let mut only_home =
            Demand { offers: vec![demand.offers[at_home].clone()], ..demand.clone() };
        match board.decide(&mut only_home).action {
            Action::Start(_) => decision.action = Action::Start(at_home),
            Action::Queue => decision.action = Action::Queue,
            Action::Park(_) | Action::Refuse => {}
        }
    }
    decision
}

fn give_up_lane(
    board: &mut Board,
    session: &mut Session,
    index: usize,
    failure: &Failure,
) -> Result<bool> {
    for ticket in session.queue.lanes[index].drain() {
        session.give_up(board, ticket.job, &ticket.spec, failure.clone())?;
    }
    Ok(false)
}

fn waiting_for(lock: &str, in_batch: bool) -> String {
    match (Path::new(lock).is_absolute(), in_batch) {
        (true, true) => format!(
            "jobs that write in {lock} run one at a time; `--workspace worktree` runs them side by side"
        ),
        (true, false) => format!("waiting for another job that is writing in {lock}"),
        (false, _) => "waiting for another turn of the same conversation".to_owned(),
    }
}

/// A verdict in words.
pub(crate) fn describe(board: &Board, verdict: &Result<Merit, Obstacle>) -> String {
    verdict.as_ref().map_or_else(|obstacle| obstacle.describe(&board.local_time()), Merit::describe)
}

fn verdicts(board: &Board, fits: &[Fit], decision: &Decision) -> Vec<String> {
    let name = |fit: &Fit| &board.setup.accounts[fit.offer.account].name;
    fits.iter()
        .zip(&decision.verdicts)
        .map(|(fit, v)| format!("{}: {}", name(fit), describe(board, v)))
        .collect()
}

/// Every account's verdict, with the chosen one first.
fn reason(board: &Board, fits: &[Fit], decision: &Decision, chosen: usize) -> String {
    let mut verdicts = verdicts(board, fits, decision);
    verdicts[..=chosen].rotate_right(1);
    text::clip(&verdicts.join("; "), 600)
}

/// The failure of a job that the scheduler parks or refuses.
pub(crate) fn obstruction(board: &Board, fits: &[Fit], decision: &Decision) -> Failure {
    let verdicts = verdicts(board, fits, decision).join("; ");
    let message = match decision.lifts_at().filter(|_| fits.len() > 1) {
        Some(at) => {
            format!("no account has room until {} ({verdicts})", moment(at, &board.local_time()))
        }
        None => verdicts,
    };
    decision.blocker().unwrap_or(FailureKind::Quota).because(message).until(decision.lifts_at())
}
