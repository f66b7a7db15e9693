//! Follows a run to its end. A lost stream is not a lost run, so only the run says how it ended.

use fleet_core::{
    Failure, FailureKind, Quota,
    adapter::{Answer, Progress, Reporter},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    api::{self, Api, Endpoint, Error, Run, RunId, Status},
    events::Events,
};
use crate::cursor::stream::Tokens;

/// Streams a run until it is over, or polls it where the stream is not to be had.
pub(super) async fn to_its_end(api: &Api, id: &RunId, reporter: &Reporter) -> Result<Run, Failure> {
    let mut events = Events::new();
    let (mut streams, mut fruitless) = (true, 0);
    let mut run = loop {
        let known = events.last_id.clone();
        let mut trouble = None;
        if streams && let Err(error) = listen(api, id, &mut events, reporter).await {
            streams = error.is_passing();
            trouble = Some(error);
        }
        // The stream's word on a run that failed does not say why.
        if let Some(run) = events.ended.take_if(|run| run.status == Status::Finished) {
            break run;
        }
        match api.call_once::<Run>(Endpoint::Run(id), None).await {
            Ok(run) if run.status == Status::Going => reporter.report(Progress::Alive).await,
            Ok(run) => break run,
            // The run may be well, so it is left to the idle deadline to give up on it.
            Err(error) if error.is_passing() || error.failure.kind == FailureKind::Protocol => {
                trouble = Some(error);
            }
            Err(error) => return Err(error.failure),
        }
        fruitless = if events.last_id == known { fruitless + 1 } else { 1 };
        tokio::time::sleep(api.pause(fruitless, trouble.as_ref())).await;
    };

    // Whatever the stream missed of the closing message is said now.
    let closing = run.result.as_deref().filter(|_| run.status == Status::Finished);
    // Cursor names a branch even for a run that did nothing, so that is no sign of work.
    let said_nothing = closing.is_none_or(|closing| closing.trim().is_empty());
    if said_nothing && events.turn_ended && !events.saw_work {
        run.git = Value::Null;
    }
    if let Some(rest) = closing.and_then(|closing| closing.strip_prefix(&events.message)) {
        reporter.report(Progress::Text(rest.to_owned())).await;
    }
    Ok(run)
}

/// Reports what one connection brings.
async fn listen(
    api: &Api,
    id: &RunId,
    events: &mut Events,
    reporter: &Reporter,
) -> Result<(), Error> {
    let mut response = api.stream(id, &events.last_id).await?;
    events.disconnected();
    while events.ended.is_none()
        && let Ok(Some(chunk)) = response.chunk().await
    {
        for progress in events.feed(&chunk) {
            reporter.report(progress).await;
        }
        // The `result` event can come minutes after the run has ended, with heartbeats meanwhile.
        if events.may_be_over()
            && let Ok(run) = api.call_once::<Run>(Endpoint::Run(id), None).await
            && run.status != Status::Going
        {
            events.ended = Some(run);
        }
    }
    Ok(())
}

/// Reports the run's tokens and their list price, as far as the service has booked them.
pub(super) async fn report_usage(api: &Api, id: &RunId, reporter: &Reporter) {
    #[derive(Deserialize)]
    struct Bill {
        runs: Vec<Entry>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        id: String,
        /// Without it, the zeros in `usage` mean "not known yet".
        usage_uuid: Option<String>,
        usage: Tokens,
        #[serde(default)]
        cost: Value,
    }
    let Ok(bill) = api.call::<Bill>(Endpoint::Usage(id), None).await else { return };
    let booked = |entry: &Entry| entry.id == id.run && entry.usage_uuid.is_some();
    let Some(entry) = bill.runs.into_iter().find(booked) else { return };
    reporter.report(Progress::Usage(entry.usage.into())).await;
    if let Some(cents) = entry.cost["rawCostCents"].as_f64().filter(|cents| *cents > 0.0) {
        reporter.report(Progress::Cost(cents / 100.0)).await;
    }
    // Nothing is charged for what the plan includes.
    if entry.cost["chargedCents"].as_f64().is_some_and(|cents| cents > 0.0) {
        reporter.report(Progress::Billed).await;
        // It is too late for this run, whose answer is kept, but not for the next.
        let reading = Quota { bills_overage: Some(true), ..Quota::default() };
        reporter.report(Progress::Quota(Box::new(reading))).await;
    }
}

/// The answer or the failure of a run that is over.
pub(super) fn conclude(run: Run, api: &Api, model: &str) -> Result<Answer, Failure> {
    match run.status {
        Status::Finished => {
            let branch = run.git["branches"][0]["branch"].as_str().map(str::to_owned);
            Ok(Answer { text: run.result.filter(|text| !text.is_empty()), data: None, branch })
        }
        Status::Cancelled => Err(FailureKind::Stopped.because("the run was cancelled at Cursor")),
        Status::Expired => {
            Err(FailureKind::Timeout.because("the run expired at Cursor").advise("Resume the job"))
        }
        Status::Error | Status::Going => {
            let (code, message) = api::complaint(&run.error);
            let message = format!("the cloud run failed: {message}");
            let message = message.trim_end_matches([':', ' ']);
            let unknown = || FailureKind::Crash.because(message).advise("See cursor.com/agents");
            Err(api.classify(&code, message, model).unwrap_or_else(unknown))
        }
    }
}
