//! Prints a batch's outcomes as they come, and obeys signals meanwhile.

use std::time::Duration;

use anyhow::Result;
use fleet::{BatchRun, Fleet, Freshness, Halt, Outcome};
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::{MissedTickBehavior, interval, sleep},
};

use crate::{
    exit::Exit,
    interrupts::Interrupts,
    output::{self, ClosedPipe, OutcomeWriter, Tally, first_try::FirstTryWatch},
};

const REDRAW: Duration = Duration::from_millis(500);
/// How long a batch that has been told to stop waits for a reader who takes no more.
const LAST_CALL: Duration = Duration::from_secs(5);

/// Prints a batch's outcomes, if there is a `writer`, and then its summary.
pub(crate) async fn follow(
    fleet: &Fleet,
    run: &mut BatchRun,
    writer: Option<OutcomeWriter>,
    interrupts: &mut Interrupts,
) -> Result<Exit> {
    let mut tally = Tally::new(run.info().jobs);
    if run.control().is_none() {
        tally.set_onlooker();
    }
    let info = run.info();
    tally.set_name(info.name.as_ref().unwrap_or(&info.id));
    if !fleet::internal::is_simulated(fleet) {
        tally.set_resumable_as(&info.id);
    }
    let mut printer = Printer { writer, writing: None };
    let mut first_tries = FirstTryWatch::default();
    let mut redraw = interval(REDRAW);
    redraw.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut interrupted = None;
    let mut stopping = false;
    loop {
        tokio::select! {
            biased;
            signal = interrupts.next() => {
                let Some(control) = run.control() else { return Ok(signal) };
                // Only a first Ctrl-C lets the running jobs finish.
                stopping = interrupted.is_some() || signal != Exit::Interrupted;
                interrupted = Some(signal);
                if stopping {
                    control.stop();
                } else {
                    control.drain();
                    output::warn("letting the running jobs finish; Ctrl-C again stops them");
                }
            }
            _ = redraw.tick(), if tally.is_drawn() && !stopping => {
                tally.set_jobs(run.info().jobs);
                tally.show_ended(run.ended());
                let quotas = fleet.quotas(&run.info().accounts, Freshness::Stored).await?;
                let idle = match run.control() {
                    Some(control) => control.idle_accounts().await?,
                    None => Default::default(),
                };
                tally.show_accounts(&quotas, &idle);
            }
            written = printer.written(), if printer.is_busy() => {
                if let Err(error) = written {
                    run.abandon().await;
                    return if error.is::<ClosedPipe>() { Ok(Exit::ClosedPipe) } else { Err(error) };
                }
            }
            () = sleep(LAST_CALL), if printer.is_busy() && stopping => {
                run.abandon().await;
                return Ok(interrupted.unwrap_or(Exit::Interrupted));
            }
            outcome = run.next(), if !printer.is_busy() => {
                tally.set_jobs(run.info().jobs);
                let Some(outcome) = outcome.transpose()? else { break };
                let at_hand = std::iter::from_fn(|| run.try_next());
                let outcomes = Vec::from_iter([outcome].into_iter().chain(at_hand));
                let names = fleet::internal::row_names(fleet, &outcomes).await?;
                for (outcome, name) in outcomes.iter().zip(&names) {
                    tally.add_named(outcome, name);
                }
                first_tries.see(fleet, &run.info().id, &outcomes).await?;
                printer.write(outcomes);
            }
        }
    }
    if matches!(run.halt(), Some(Halt::Budget(_))) {
        tally.set_budget_spent();
    }
    if fleet::internal::merged_into(fleet, &run.info().id).await?.is_some() {
        tally.set_merged();
    }
    first_tries.finish(fleet, &run.info().id).await?;
    tally.charge_accounts(fleet, &run.info().id).await?;
    if tally.lacks_outcomes() {
        tally.set_interrupted(fleet::internal::count_interrupted(fleet, &run.info().id).await?);
    }
    for job in fleet::internal::unsent_messages(fleet, &run.info().id).await? {
        output::warn(format!("a message is unsent; `fleet resume {job}` sends it"));
    }
    let exit = tally.finish(run.halt().map(crate::advice::on_halt));
    // Even if the pause came during its last job, it has yet to be merged and finished.
    let is_paused = run.halt() == Some(Halt::Paused);
    let exit = if is_paused && exit == Exit::Ok { Exit::Failed } else { exit };
    // A signal that came too late to halt anything leaves the batch finished.
    Ok(if run.halt().is_some() { interrupted.unwrap_or(exit) } else { exit })
}

/// Writes on another thread. A pager must not keep this one from hearing a signal, or from drawing.
struct Printer {
    writer: Option<OutcomeWriter>,
    writing: Option<JoinHandle<Result<OutcomeWriter>>>,
}

impl Printer {
    fn write(&mut self, outcomes: Vec<Outcome>) {
        let Some(mut writer) = self.writer.take() else { return };
        self.writing = Some(spawn_blocking(move || {
            outcomes.iter().try_for_each(|outcome| writer.write(outcome)).map(|()| writer)
        }));
    }

    fn is_busy(&self) -> bool {
        self.writing.is_some()
    }

    /// It is cancel-safe.
    async fn written(&mut self) -> Result<()> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let written = writing.await;
        self.writing = None;
        self.writer = Some(written??);
        Ok(())
    }
}
