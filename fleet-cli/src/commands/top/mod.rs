//! `fleet top`. This file waits for news, [`state`] decides what follows from it, and [`view`] draws.

mod accounts;
mod batches;
mod burn;
mod message;
mod screen;
mod state;
mod transcript;
mod view;

use std::{io::IsTerminal, pin::pin, time::Duration};

use anyhow::Result;
use fleet::{AccountQuota, Error, Event, Fleet, Freshness};
use futures_util::{
    FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, FuturesUnordered, LocalBoxStream},
};
use jiff::ZonedDateTime;
use screen::Screen;
use state::{Action, State, Target};
use tokio::{sync::watch, time::sleep};

use crate::{
    exit::{Exit, usage},
    interrupts::Interrupts,
    platform,
};

/// The most jobs that are listed of each kind: running, queued and ended.
const LISTED: usize = 200;
/// How often the stored quota is read and the countdowns move.
const TICK: Duration = Duration::from_secs(1);
/// How often vendors are asked, as far as a reading is due.
const PROBE: Duration = Duration::from_secs(30);

/// Watch every account's quota and all running jobs
///
/// It shows the work of all your fleet processes. Up and Down (or k and j) select a job, PgUp and
/// PgDn scroll its output, m sends it a message, s stops it, and q quits, which leaves the jobs running.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet batch jobs.jsonl --detach && fleet top")]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        if !std::io::stdout().is_terminal() {
            return Err(usage(
                "top needs a terminal; in a script, use `fleet jobs` and `fleet quota`",
            ));
        }
        let mut interrupts = Interrupts::listen()?;
        let hangup = platform::hangup()?;
        let mut screen = Screen::take()?;
        tokio::select! {
            quit = watch(fleet, &mut screen) => quit.map(|()| Exit::Ok),
            signal = interrupts.next() => Ok(signal),
            () = hangup => Ok(Exit::Terminated),
            error = keep_probing(fleet) => Err(error.into()),
        }
    }
}

/// Nothing in the loop waits for the store or a vendor, so a key is always answered at once.
async fn watch(fleet: &Fleet, screen: &mut Screen) -> Result<()> {
    let mut state = State::default();
    let (in_use, accounts) = watch::channel(Vec::new());
    let with_batches = async |activity| Ok((activity, fleet.batches(Some(batches::LISTED)).await?));
    let mut activity = pin!(fleet.activity(LISTED).and_then(with_batches));
    let mut quotas = pin!(quotas(fleet, accounts));
    let mut followed = None;
    let mut log = follow(fleet, None);
    let mut errands = FuturesUnordered::new();
    loop {
        let now = ZonedDateTime::now();
        screen.draw(|frame| view::draw(frame, &mut state, &now))?;
        tokio::select! {
            key = screen.next_key() => match key?.and_then(|key| state.press(key)) {
                Some(Action::Quit) => return Ok(()),
                Some(Action::Stop(target)) => errands.push(stop(fleet, target).boxed_local()),
                Some(Action::Send(draft)) => errands.push(draft.send(fleet).boxed_local()),
                None => {}
            },
            Some(activity) = activity.next() => {
                let (activity, batches) = activity?;
                state.take_activity(activity);
                state.batches = batches;
                in_use.send_replace(state.accounts_in_use());
            }
            Some(quotas) = quotas.next() => state.take_quotas(quotas?, jiff::Timestamp::now()),
            Some(events) = log.next() => events.iter().for_each(|event| state.transcript.push(event)),
            Some(message) = errands.next() => state.message = Some(message),
        }
        if state.to_follow() != followed {
            followed = state.to_follow();
            state.transcript = transcript::Transcript::default();
            log = follow(fleet, followed.as_ref().map(|(job, _)| job.clone()));
        }
    }
}

/// The stored quota of the config's accounts, and of any others that jobs are using, at each tick.
fn quotas(
    fleet: &Fleet,
    in_use: watch::Receiver<Vec<String>>,
) -> impl Stream<Item = fleet::Result<Vec<AccountQuota>>> {
    let ticks = stream::once(async {}).chain(stream::repeat(TICK).then(sleep));
    ticks.then(move |()| {
        let in_use = in_use.borrow().clone();
        async move {
            let mut quotas = known(fleet.quotas(&[], Freshness::Stored).await)?;
            for name in in_use {
                if quotas.iter().all(|quota| quota.account != name) {
                    quotas.extend(known(fleet.quotas(&[name], Freshness::Stored).await)?);
                }
            }
            Ok(quotas)
        }
    })
}

async fn keep_probing(fleet: &Fleet) -> Error {
    loop {
        match known(fleet.quotas(&[], Freshness::Recent).await) {
            Ok(_) => sleep(PROBE).await,
            Err(error) => return error,
        }
    }
}

/// Jobs are still worth watching when the config has no account, or not the one that they use.
fn known(quotas: fleet::Result<Vec<AccountQuota>>) -> fleet::Result<Vec<AccountQuota>> {
    match quotas {
        Err(Error::Input(_) | Error::Unavailable(_)) => Ok(Vec::new()),
        other => other,
    }
}

/// A job's events, with as many at a time as are ready.
fn follow(fleet: &Fleet, job: Option<String>) -> LocalBoxStream<'_, Vec<Event>> {
    stream::iter(job)
        .flat_map(move |job| async move { fleet.logs(&job, true).await }.try_flatten_stream())
        .map(|event| event.unwrap_or_else(|error| Event::Note { text: error.to_string() }))
        .ready_chunks(4096)
        .boxed_local()
}

async fn stop(fleet: &Fleet, target: Target) -> String {
    let (stopped, id) = match target {
        Target::Job(id) => (fleet.stop(&id).await, id),
        Target::Batch(id) => (fleet.stop_batch(&id).await, id),
    };
    stopped.map_or_else(|error| error.to_string(), |stopped| crate::Effect::from(stopped).on(&id))
}
