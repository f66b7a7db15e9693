//! The failure table: whether a job that failed goes back in the queue.
//!
//! Where it then runs, and when, is the scheduler's business: the failure has already held its
//! account if it should.

use std::time::Duration;

use fleet_core::{Failure, FailureKind, time::between};

use super::{Board, Running, Session};

const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub(super) enum Remedy {
    Again { pause: Option<Duration> },
    End,
}

pub(super) fn choose(
    board: &Board,
    session: &Session,
    running: &mut Running,
    failure: &mut Failure,
    worked: bool,
) -> Remedy {
    use FailureKind::{
        Crash, Empty, Invalid, Model, Protocol, Quota, Stalled, Throttle, Unavailable,
    };
    const AT_ONCE: Remedy = Remedy::Again { pause: None };
    let name = &board.setup.accounts[running.account].name;
    let (spec, record, rules) = (&running.ticket.spec, &mut running.row.record, &session.rules);
    let setbacks = &mut record.setbacks;

    match failure.kind {
        Quota => return AT_ONCE,
        kind if kind.needs_person() => return AT_ONCE,
        // The conversation that was to be continued is gone, so the job is handed over instead.
        Invalid if running.continued && !worked => {
            record.thread = None;
            return AT_ONCE;
        }
        Crash | Empty | Protocol | Stalled => {
            setbacks.faults += 1;
            let pause = Some(FIRST_PAUSE * 2_u32.pow(setbacks.faults.min(6) - 1));
            return if setbacks.faults <= rules.retries {
                Remedy::Again { pause }
            } else {
                Remedy::End
            };
        }
        Throttle | Unavailable => {
            let hold =
                board.accounts[running.account].holds().find(|hold| hold.kind == failure.kind);
            // An account that served others just before is not having an outage: the job is at fault.
            let isolated = failure.kind == Unavailable && hold.is_none_or(|hold| hold.strikes <= 1);
            setbacks.faults += u32::from(isolated);
            setbacks.delays.push(name.clone());
            let tries_here = setbacks.delays.iter().filter(|account| *account == name).count();
            let waited = between(*setbacks.delayed_since.get_or_insert(board.now), board.now);
            let at_fault = setbacks.faults > rules.retries.max(1);
            if tries_here <= rules.retries as usize || waited < rules.wait && !at_fault {
                return AT_ONCE;
            }
            failure.retry_at = hold.map(|hold| hold.until).filter(|_| !at_fault);
        }
        Model => {}
        _ => return Remedy::End,
    }
    setbacks.shunned.push(name.clone());
    let elsewhere = session.needs(board, spec, record).offers(&board.setup, &board.catalogs.known);
    if elsewhere.fits.is_empty() { Remedy::End } else { AT_ONCE }
}
