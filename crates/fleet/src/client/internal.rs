//! What only the `fleet` command and the cluster use. Any release may change or remove any of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

pub use fleet_core::{text, time};
pub use fleet_process::awake::Awake;
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::{Builder, Fleet, Request, Route};
pub use super::{
    export::Export,
    import::{Import, ImportedRow, ImportedTurn, import},
    trace::{Trace, pack, trace},
};
#[cfg(feature = "job-files")]
pub use crate::submit::jobfile::{is_foreign, is_workbook};
use crate::{
    Batch, JobState, Outcome, Result,
    config::project,
    engine::Routing,
    report,
    submit::{self, offers::Needs},
    workspace::counterparts,
};
pub use crate::{
    config::{ConfigFile, Found, SignIn, SignInRequest, SignedIn, project::Project},
    report::activity::BatchActivity,
    schema::data_as_typed,
    setup::{config_path, exact_name},
    step::{History, in_shell},
    store::{Charge, CommandLine},
    submit::MAX_PROMPT_BYTES,
    submit::check_command::has_values,
    workspace::{Checkout, Repository, parcel::Commits},
};

impl Project {
    /// The project files that apply in `folder`, an absolute path, nearest first.
    pub fn above(folder: &Path) -> Result<Vec<Self>> {
        let places = counterparts(folder);
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for folder in places.iter().flat_map(|place| place.ancestors()) {
            if seen.insert(folder) && folder.is_dir() {
                found.extend(project::load(folder)?);
            }
        }
        Ok(found)
    }
}

/// Keeps a job to the `vendors` and `access` of a project file that is not on this machine.
pub fn limited_by(mut request: Request, project: Project) -> Request {
    request.projects.push(project);
    request
}

/// Has `note` put in the notes of the request's outcome.
pub fn noting(mut request: Request, note: &str) -> Request {
    request.notes.push(note.to_owned());
    request
}

/// The names of the model aliases that the config has defined.
pub fn aliases(builder: &Builder) -> impl Iterator<Item = &str> {
    builder.setup.aliases.keys().map(String::as_str)
}

/// As [`Fleet::route`], for a job that has been in the caller's own queue `since` then.
///
/// It waits for no reading. Nor does it give an account that has failed since then another try, as
/// a new request would, so it can be asked again and again.
pub async fn route_queued(fleet: &Fleet, request: Request, since: Timestamp) -> Result<Route> {
    let needs = [Needs::of(fleet.setup(), &fleet.spec_of(request)?, None)].into();
    let Routing { routes, view } = fleet.route_each(&needs, since).await?;
    Ok(fleet.explain(&routes[0], &view))
}

/// Keeps the machine awake while the result lives, for work that is in the caller's own queue.
pub fn stay_awake(fleet: &Fleet) -> Option<Awake> {
    fleet.setup().stay_awake()
}

/// Checks a batch, and lists the files that a program's output should not replace: the config, project
/// files, those that `system` and `schema` name, and those that jobs were added from.
pub async fn batch_inputs(fleet: &Fleet, batch: &Batch) -> Result<Vec<PathBuf>> {
    let checked = fleet.check(batch.clone()).await?;
    let config = config_path(&fleet.setup().host);
    let added_from = checked.batch.stored.added_from.iter().map(PathBuf::from);
    Ok(checked.prepared.inputs.iter().cloned().chain(added_from).chain([config]).collect())
}

/// Whether `name` is a batch's name or id, or the start of such an id, and so not a job's. It is an
/// error if it is neither's.
pub async fn is_batch(fleet: &Fleet, name: &str) -> Result<bool> {
    let name = name.to_owned();
    fleet.read(move |store, _| store.names_a_batch(&name)).await
}

/// What is being done to the batch with this name or id.
pub async fn activity(fleet: &Fleet, batch: &str) -> Result<BatchActivity> {
    let batch = batch.to_owned();
    let host = fleet.setup().host.clone();
    fleet
        .read(move |store, holders| {
            let row = store.batch(store.find_batch(&batch)?)?;
            Ok(BatchActivity::of(&host, &row.id, row.is_being_run(holders)))
        })
        .await
}

/// Whether a batch's cheap first try is wasting quota, as its report would say.
pub async fn wasted_first_try(
    fleet: &Fleet,
    batch: &str,
) -> Result<Option<report::WastedFirstTry>> {
    let batch = batch.to_owned();
    fleet
        .read(move |store, _| {
            store.at_one_moment(|| report::wasted_first_try(store, store.find_batch(&batch)?))
        })
        .await
}

/// The branch that a batch was given to be merged into, if any.
pub async fn merged_into(fleet: &Fleet, batch: &str) -> Result<Option<String>> {
    let batch = batch.to_owned();
    let settings = fleet.read(move |store, _| store.settings(store.find_batch(&batch)?)).await?;
    Ok(settings.and_then(|settings| settings.merged_into))
}

/// How many of a batch's rows have begun and have no outcome, once its run is over.
pub async fn count_interrupted(fleet: &Fleet, batch: &str) -> Result<usize> {
    let batch = batch.to_owned();
    fleet
        .read(move |store, _| {
            let mut counts = store.count_rows(store.find_batch(&batch)?)?;
            counts.retain(|it| {
                JobState::of_row(&it.state, false, it.has_begun, false) == JobState::Interrupted
            });
            Ok(counts.iter().map(|it| it.jobs as usize).sum())
        })
        .await
}

/// The jobs that hold unsent messages to a batch's rows.
pub async fn unsent_messages(fleet: &Fleet, batch: &str) -> Result<Vec<String>> {
    let batch = batch.to_owned();
    fleet
        .read(move |store, holders| store.unsent_in_batch(store.find_batch(&batch)?, holders))
        .await
}

/// A batch's id, and each distinct set of options among its jobs and their follow-ups.
pub async fn batch_options(fleet: &Fleet, batch: &str) -> Result<(String, Vec<crate::Options>)> {
    let batch = batch.to_owned();
    fleet
        .read(move |store, _| {
            let seq = store.find_batch(&batch)?;
            let specs = store.batch_specs(seq)?.into_iter();
            let options = specs.map(|spec| Ok(store.spec(spec)?.options));
            Ok((store.batch(seq)?.id, options.collect::<Result<_>>()?))
        })
        .await
}

/// As [`Fleet::diff`], with secrets masked, for a reader who is not to have them.
pub async fn masked_diff(fleet: &Fleet, job: &str) -> Result<String> {
    let mut patch = fleet.diff(job).await?;
    fleet_process::Redactor::new(fleet.setup().secrets().to_vec()).speech(&mut patch);
    Ok(patch)
}

/// The id of the newest job whose folder is `folder`, contains it or is inside it.
pub async fn newest_job_near(fleet: &Fleet, folder: &Path) -> Result<Option<String>> {
    let folder = submit::folder(folder)?;
    fleet.read(move |store, _| store.newest_job_near(&folder)).await
}

/// What to call the row of an outcome that has an id or values.
pub fn row_name(outcome: &Outcome) -> Option<String> {
    report::row_name(outcome.id.as_deref(), &outcome.input)
}

/// The same for any `outcomes`: a row that has neither is called by the start of its prompt.
pub async fn row_names(fleet: &Fleet, outcomes: &[Outcome]) -> Result<Vec<String>> {
    let known = Vec::from_iter(outcomes.iter().map(row_name));
    if known.iter().all(Option::is_some) {
        return Ok(known.into_iter().flatten().collect());
    }
    let jobs = Vec::from_iter(outcomes.iter().map(|outcome| outcome.job.clone()));
    fleet
        .read(move |store, _| {
            let name = |(known, job): (Option<String>, String)| match known {
                Some(name) => Ok(name),
                None => Ok(report::first_line(&store.prompt_start(&job)?.unwrap_or(job))),
            };
            known.into_iter().zip(jobs).map(name).collect()
        })
        .await
}

/// The names of the values that a batch's prompts were made from: the first `most` in order.
pub fn input_names(batch: &Batch, most: usize) -> Vec<String> {
    let mut names = BTreeSet::new();
    for input in batch.entries.iter().filter_map(|entry| entry.input.as_deref()) {
        let fields: BTreeMap<String, IgnoredAny> = serde_json::from_str(input).unwrap_or_default();
        names.extend(fields.into_keys());
    }
    names.into_iter().take(most).collect()
}

/// Has `line` stored with the batch, without its secrets.
pub fn given_by(mut batch: Batch, line: CommandLine) -> Batch {
    batch.command_line = Some(line);
    batch
}

/// What a front end needs to know of a stored batch, to see it through as it did before.
#[derive(Debug)]
pub struct Given {
    /// The command that gave it, if any did.
    pub command_line: Option<CommandLine>,
    /// Its job file.
    pub file: Option<PathBuf>,
    /// The branch that it is to be merged into.
    pub into: Option<String>,
    /// How many of its jobs run at once.
    pub at_once: Option<usize>,
    /// How long it waits for a reset.
    pub wait: Option<Duration>,
    /// How often a crash is retried.
    pub retries: Option<u32>,
    /// Whether its outcomes keep the order of its jobs.
    pub ordered: bool,
}

impl From<&Batch> for Given {
    fn from(batch: &Batch) -> Self {
        Self {
            command_line: batch.command_line.clone(),
            file: batch.source.as_ref().and_then(|source| source.file.clone()),
            into: batch.merged_into.clone(),
            at_once: batch.at_once,
            wait: batch.wait,
            retries: batch.retries,
            ordered: batch.ordered,
        }
    }
}

/// Whether the fleet's accounts are made up.
pub fn is_simulated(fleet: &Fleet) -> bool {
    fleet.setup().simulation.is_some()
}
