//! What submitters and workers say to each other through the server.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use fleet::{
    Access, Attempt, Cost, Failure, FailureKind, Job, Options, Outcome, Status, Usage, Window,
    internal::{Charge, History, Project, Repository, Trace},
};
use fleet_core::permissions::{Excess, excesses};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// All of a cluster's processes must have the same, since each replays the others' workflows.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long the server goes without a heartbeat before it takes a worker for lost.
pub(crate) const LOST_AFTER: Duration = Duration::from_secs(30);
/// Temporal takes 2 MB in a payload. The rest is left for a trail to grow into.
pub(crate) const MAX_PAYLOAD: usize = 1_500_000;

/// A job, as the server holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Order {
    /// The cluster's id for the job. It starts with its batch's.
    pub(crate) job: String,
    pub(crate) task: Job,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub(crate) conditions: Conditions,
    /// The task queue that it waits in.
    pub(crate) lane: String,
    pub(crate) retries: Option<u32>,
    #[serde(default)]
    pub(crate) trail: Trail,
}

/// What a job takes with it from where it was submitted, which a worker must honour to run it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Conditions {
    /// Where a `cwd` that names no root starts from, if the submitter was in a repository.
    pub(crate) source: Option<Source>,
    /// The limits of the submitter's `.fleet.toml` files. Their defaults are in the job's options.
    pub(crate) projects: Vec<Project>,
    /// Whether the job's `model` is an alias on some machine, and so no name to give to a vendor.
    pub(crate) model_is_alias: bool,
}

/// A folder in a repository, of which each worker has its own clone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) repository: Repository,
    /// The names that lead to it from the top, since machines differ in their separators.
    pub(crate) folder: Vec<String>,
}

/// Enough of an order to tell how a later one for the same job differs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OrderSummary {
    digest: String,
    pub(crate) needs: Options,
    #[serde(default)]
    pub(crate) lane: String,
}

/// What a job has been through, which goes with it from worker to worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trail {
    /// The job whose conversation this one continues.
    pub(crate) follows: Option<LocalJob>,
    /// The cluster's id for that conversation's first job.
    pub(crate) root: Option<String>,
    /// Whether that conversation is to stay on its account.
    pub(crate) stays: bool,
    pub(crate) history: History,
    /// Whether `history` has anything of this job's own.
    pub(crate) under_way: bool,
    /// Whether the last leg had wider permissions, which going on with it would bring back.
    #[serde(default)]
    pub(crate) is_narrowed: bool,
    pub(crate) legs: Vec<Leg>,
    /// What the conversation's earlier follow-ups used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier_charges: Vec<Charge>,
}

/// A job in one worker's own fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LocalJob {
    pub(crate) worker: String,
    pub(crate) job: String,
}

/// One worker's part in a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Leg {
    pub(crate) local: LocalJob,
    /// It is `None` while the leg runs, and stays so if the worker is lost.
    pub(crate) summary: Option<Summary>,
}

/// What a leg adds to the job's outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    attempts: Vec<Attempt>,
    usage: Option<Usage>,
    cost: Option<Cost>,
    branch: Option<String>,
    duration_ms: u64,
    #[serde(default)]
    pub(crate) trace: Trace,
}

/// How a worker's go at a job ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ended(Box<Receipt>),
    /// The job is no worse for it, and goes back in its lane.
    HandedBack(Box<Trail>),
}

/// The result of a job's workflow: its outcome, and all that it takes to go on from there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) placed: Placed,
    pub(crate) options: Options,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub(crate) conditions: Conditions,
    pub(crate) trail: Trail,
}

/// An outcome as it is printed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placed {
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
    pub(crate) worker: Option<String>,
    /// The job's id for `fleet show` and `fleet logs` on that worker.
    pub(crate) worker_job: Option<String>,
}

/// The jobs of a batch that the same workers can serve.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lane {
    /// Its submitter's.
    #[serde(default)]
    pub(crate) version: Option<String>,
    /// The only worker that may serve it, because it holds the conversation.
    pub(crate) worker: Option<String>,
    /// The options that decide where a job can run.
    pub(crate) needs: Options,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub(crate) conditions: Conditions,
}

/// What a worker says of itself with each heartbeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub(crate) name: String,
    pub(crate) draining: bool,
    #[serde(default)]
    pub(crate) offer: Offer,
    #[serde(default)]
    pub(crate) quota: Vec<Room>,
    /// The model aliases in its config.
    #[serde(default)]
    pub(crate) aliases: BTreeSet<String>,
    /// Its verdict on each lane that it has seen.
    pub(crate) lanes: BTreeMap<String, Standing>,
    /// The lane of each job that it has.
    pub(crate) running: BTreeMap<String, String>,
}

/// What a worker was started with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Offer {
    pub(crate) version: Option<String>,
    /// Each as it would be given to `--root`.
    pub(crate) roots: Vec<String>,
    pub(crate) access: Option<Access>,
}

/// The quota of one of a worker's accounts, as the worker last read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Room {
    pub(crate) account: String,
    pub(crate) vendor: String,
    /// As in `fleet quota`.
    pub(crate) state: String,
    pub(crate) windows: Vec<Window>,
    pub(crate) read_at: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
}

/// Asks a worker for part of a git pack of some jobs' work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PackRequest {
    /// The task queue that only that worker polls.
    pub(crate) counter: String,
    /// The worker's id for each job, and the commit that is wanted of it.
    pub(crate) jobs: Vec<(String, String)>,
    pub(crate) offset: usize,
}

/// As much of a pack as a payload can carry.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PackPiece {
    /// That of the whole pack.
    pub(crate) size: usize,
    pub(crate) base64: String,
}

/// Whether a worker can serve a lane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// Now, or as soon as a slot is free.
    Able,
    /// After a reset, or once a person has acted.
    Blocked(Failure),
    /// Never, with the accounts and flags that it has.
    Unfit(String),
    /// Never, since it has none of the accounts that the lane names.
    LacksAccounts(String),
}

/// What to call a process's version. The first release did not tell its own.
pub(crate) fn version_name(version: Option<&str>) -> &str {
    version.unwrap_or("an older version")
}

impl Trail {
    /// What was used in each leg and in the earlier follow-ups, with each account as `NAME@WORKER`.
    pub(crate) fn charges(&self) -> Vec<Charge> {
        let mut charges = Vec::new();
        for Leg { local, summary } in &self.legs {
            for mut charge in summary.iter().flat_map(|it| it.trace.charges.clone()) {
                charge.account = format!("{}@{}", charge.account, local.worker);
                charges.push(charge);
            }
        }
        charges.extend(self.earlier_charges.clone());
        charges
    }
}

impl Summary {
    pub(crate) fn new(outcome: &Outcome, trace: Trace) -> Self {
        Self {
            attempts: outcome.attempts.clone(),
            usage: outcome.usage,
            cost: outcome.cost,
            branch: outcome.branch.clone(),
            duration_ms: outcome.duration_ms,
            trace,
        }
    }
}

impl Receipt {
    /// Whether a model took in its task, and so made it part of its conversation.
    pub(crate) fn was_heard(&self) -> bool {
        self.trail.under_way || self.placed.outcome.attempts.iter().any(|it| it.error.is_none())
    }
}

impl Placed {
    pub(crate) fn never_began(&self) -> bool {
        self.outcome.status == Status::Stopped && self.worker.is_none()
    }
}

impl Conditions {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl OrderSummary {
    pub(crate) fn of(order: &Order) -> Self {
        let needs = Lane::of(&order.task.options, &order.conditions).needs;
        Self { digest: Self::digest(order), needs, lane: order.lane.clone() }
    }

    fn digest(Order { task, conditions, retries, .. }: &Order) -> String {
        let mut json = serde_json::to_vec(&(task, retries)).unwrap_or_default();
        // An order with none keeps the digest that the server may already hold for it.
        if !conditions.is_empty() {
            json.extend(serde_json::to_vec(conditions).unwrap_or_default());
        }
        blake3::hash(&json).to_string()
    }

    pub(crate) fn matches(&self, order: &Order) -> bool {
        self.digest == Self::digest(order) && self.lane == order.lane
    }
}

/// Whether `old` permits a job something that `new` does not.
pub(crate) fn narrows(old: &Options, new: &Options) -> bool {
    excesses(old, new).iter().any(Excess::is_power)
}

/// A job can be delivered twice, so one that writes never does so in a worker's root itself.
pub(crate) fn needs_worktree(options: &Options) -> bool {
    options.access > Some(Access::Read) && options.repository.is_none()
}

impl Order {
    /// The receipt for a job whose last leg ended in `outcome`, with every leg counted in.
    pub(crate) fn receipt(&self, mut outcome: Outcome) -> Receipt {
        let legs = &self.trail.legs;
        let summaries = || legs.iter().filter_map(|leg| leg.summary.as_ref());
        outcome.job = self.job.clone();
        outcome.id = self.task.id.clone();
        outcome.input = self.task.input.clone();
        outcome.attempts = summaries().flat_map(|leg| leg.attempts.clone()).collect();
        outcome.usage = summaries().filter_map(|leg| leg.usage).reduce(|a, b| a + b);
        outcome.cost = summaries().filter_map(|leg| leg.cost).reduce(|a, b| a + b);
        outcome.duration_ms = summaries().map(|leg| leg.duration_ms).sum();
        outcome.notes.extend(legs.iter().filter_map(|leg| leg.note(self, outcome.branch.as_ref())));

        let last = legs.last().map(|leg| leg.local.clone());
        if let Some((before, now)) = self.trail.follows.as_ref().zip(last.as_ref())
            && before.worker != now.worker
        {
            outcome.notes.push(format!("the conversation was handed over from {}", before.worker));
        }
        let (worker, worker_job) = last.map(|local| (local.worker, local.job)).unzip();
        let placed = Placed { outcome, worker, worker_job };
        Receipt {
            placed,
            options: self.task.options.clone(),
            conditions: self.conditions.clone(),
            trail: self.trail.clone(),
        }
    }

    /// The receipt for a job that ended with no outcome from an agent.
    pub(crate) fn without_answer(&self, failure: Failure, at: Timestamp) -> Receipt {
        let stopped = failure.kind == FailureKind::Stopped;
        let status = if stopped { Status::Stopped } else { Status::Failed };
        let mut outcome = Outcome::new(&self.job, status, at);
        outcome.access = self.task.options.access.unwrap_or_default();
        outcome.error = Some(failure);
        self.receipt(outcome)
    }
}

impl Leg {
    /// Tells of work that the leg may have left, other than on the outcome's own branch.
    fn note(&self, order: &Order, own_branch: Option<&String>) -> Option<String> {
        let LocalJob { worker, job } = &self.local;
        let Some(summary) = &self.summary else {
            let is_at_home =
                order.trail.follows.as_ref().is_some_and(|held| held.worker == *worker);
            let changes = match needs_worktree(&order.task.options) {
                false => String::new(),
                true if is_at_home => {
                    ", with any changes kept for the conversation's branch".to_owned()
                }
                true => format!(", with any changes kept for the branch fleet/{job}"),
            };
            return Some(format!(
                "{worker} was lost while it ran this{changes}; see `fleet show {job}` there"
            ));
        };
        let branch = summary.branch.as_ref().filter(|branch| Some(*branch) != own_branch)?;
        Some(format!("an earlier attempt left its changes on {worker}, in the branch {branch}"))
    }
}

impl Lane {
    /// The lane for jobs with these options and conditions, on any worker.
    pub(crate) fn of(options: &Options, conditions: &Conditions) -> Self {
        let mut needs = options.clone();
        needs.timeout = None;
        needs.priority = None;
        // A worker refuses a `base` that comes without a worktree.
        if needs.base.is_none() {
            needs.workspace = None;
        }
        needs.system = None;
        needs.system_text = None;
        needs.schema = None;
        // Only the root, or a batch over many folders would have as many lanes.
        needs.cwd = needs.cwd.as_deref().and_then(|cwd| match Place::of(cwd) {
            Place::Absolute(path) => Some(path.to_owned()),
            Place::Under { root, .. } => root.map(|root| PathBuf::from(format!("{root}:"))),
        });
        Self {
            version: Some(VERSION.to_owned()),
            worker: None,
            needs,
            conditions: conditions.clone(),
        }
    }

    pub(crate) fn admits(&self, worker: &str) -> bool {
        self.worker.as_ref().is_none_or(|only| only == worker)
    }
}

/// A job's `cwd`, read as a place on a worker.
pub(crate) enum Place<'a> {
    /// `ROOT:path`, or a plain `path` in the root that has no name.
    Under {
        root: Option<&'a str>,
        path: &'a Path,
    },
    Absolute(&'a Path),
}

impl<'a> Place<'a> {
    /// A job's `cwd`, if that names neither a root nor an absolute path.
    pub(crate) fn unrooted(options: &'a Options) -> Option<&'a Path> {
        match Self::of(options.cwd.as_deref().unwrap_or(Path::new(""))) {
            Self::Under { root: None, path } => Some(path),
            _ => None,
        }
    }

    pub(crate) fn of(cwd: &'a Path) -> Self {
        let named = cwd.to_str().and_then(|text| text.split_once(':'));
        match named.filter(|(root, _)| parse_name(root).is_ok()) {
            _ if cwd.is_absolute() => Self::Absolute(cwd),
            Some((root, path)) => Self::Under {
                root: Some(root),
                path: path.trim_start_matches(['/', '\\']).as_ref(),
            },
            None => Self::Under { root: None, path: cwd },
        }
    }
}

/// Checks the name of a queue, a worker or a root. Names go in workflow ids and in queries.
pub(crate) fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match is_plain && (1..=100).contains(&name.len()) {
        true => Ok(name.to_owned()),
        false => Err("a name is up to 100 letters, digits, dots, - and _"),
    }
}

/// How many bytes a value takes as a payload.
pub(crate) fn payload_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}
