//! Routes coding-agent jobs across vendor CLIs by preference, model catalog and live quota.
//!
//! A [`Fleet`] sends each [`Job`] to an account that has room, and moves it when one runs out.
//! It drives each vendor's own CLI under the user's own login. A [`Batch`] with a
//! [deadline](Batch::by) uses first the quota that would expire.
//!
//! A bill is possible. An account that pays by use gets jobs if it is named, has an allowance or has
//! no subscription beside it. Where a subscription bills past its limit, fleet stops short, but jobs
//! that are already running can overshoot. fleet cannot see every kind of charge.
//!
//! ```no_run
//! use fleet::{Fleet, Job};
//!
//! # async fn example() -> fleet::Result<()> {
//! let fleet = Fleet::from_config().await?;
//! let done = fleet.run(Job::new("Summarise this repository").prefer(["cursor", "claude"])).await?;
//! let more = fleet.resume(&done.job, "Now list the risks").await?;
//! println!("{}", more.text);
//! # Ok(()) }
//! ```
//!
//! A job that fails is still an [`Outcome`], with a [`Status`] and a [`Failure`]. An [`Error`] means
//! that fleet itself could not go on. There is no daemon: all of a user's fleets share one SQLite
//! file, and so behave as one scheduler. A fleet needs a tokio runtime with I/O and time enabled.
//!
//! # Accounts in code
//!
//! Any [`Adapter`](adapter::Adapter) is an account: those in [`vendors`], or
//! one of your own, as in `examples/own_adapter.rs`.
//!
//! ```
//! use fleet::{Account, Fleet, vendors::Command};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> fleet::Result<()> {
//! # let state = tempfile::tempdir().unwrap();
//! let fleet = Fleet::builder()
//!     .account("shout", Account::new(Command::program(["tr", "a-z", "A-Z"])).slots(2))
//! #   .state_dir(state.path()).defaults(fleet::Job::default().cwd(state.path()).options)
//!     .build()?;
//! assert_eq!(fleet.run("hello").await?.text, "HELLO");
//! # Ok(()) }
//! ```
//!
//! # Events
//!
//! [`Fleet::start`] gives a job's events as they happen. The examples from here on use made-up
//! accounts, which spend nothing.
//!
//! ```
//! use fleet::{Event, Fleet};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> fleet::Result<()> {
//! let fleet = Fleet::builder().simulate()?.build()?;
//! let mut run = fleet.start("Explain the build").await?;
//! while let Some(event) = run.next().await {
//!     match event? {
//!         Event::Text { text } => print!("{text}"),
//!         Event::Done { outcome } => assert!(outcome.is_ok()),
//!         _ => {}
//!     }
//! }
//! # Ok(()) }
//! ```
//!
//! # Batches
//!
//! Each outcome is on disk before it is handed over. If the program dies, the same [`Batch`]
//! continues, and runs no finished job again.
//!
//! ```
//! use fleet::{Batch, Fleet, Job};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> fleet::Result<()> {
//! # let fleet = Fleet::builder().simulate()?.build()?;
//! let jobs = ["src/a.rs", "src/b.rs"].map(|path| Job::new(format!("Review {path}")).id(path));
//! let mut batch = fleet.batch(Batch::new(jobs).name("review").ordered(true)).await?;
//! while let Some(outcome) = batch.next().await {
//!     let outcome = outcome?;
//!     println!("{:?}: {}", outcome.id, outcome.text);
//! }
//! # Ok(()) }
//! ```
//!
//! # Your own work
//!
//! [`Fleet::lease`] picks an account and reserves headroom on it, for work that you run yourself.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> fleet::Result<()> {
//! # let fleet = fleet::Fleet::builder().simulate()?.build()?;
//! let lease = fleet.lease(fleet::Job::default()).await?;
//! println!("use {}", lease.account());
//! lease.succeeded(None).await?;
//! # Ok(()) }
//! ```

#![warn(missing_debug_implementations)]

// Each module imports only those that come after it here; a test holds them to that.
// client, engine, step, submit, schema, report, store, workspace, config, setup, spec, ids, error
mod client;
mod config;
mod engine;
mod error;
mod ids;
pub mod report;
mod schema;
mod setup;
mod spec;
mod step;
mod store;
mod submit;
pub mod vendors;
mod workspace;

use std::panic::AssertUnwindSafe;

#[doc(hidden)]
pub use client::internal;
pub use client::{
    AccountCheckup, AccountHealth, AccountModels, AccountQuota, Added, BatchControl, BatchInfo,
    BatchRun, BatchSummary, Builder, Candidate, Checkup, Finding, FinishedRun, Fleet, Freshness,
    Interactive, JobDetail, Lease, MergeRequest, Plan, PlanShare, Prune, Pruned, Quickest,
    QuotaState, Request, Route, Run, Suspended, Unused,
};
pub use error::{Error, Problem, Result};
pub use fleet_core::{
    Access, Attempt, Balance, Billing, Budget, Catalog, Check, Cost, CostSource, Event, Failure,
    FailureKind, Grant, Hint, Input, Job, Model, Options, Outcome, ParseError, Quota, Scope, Speed,
    Spend, Status, Step, Strategy, Tool, ToolKind, ToolName, ToolStatus, Usage, Window, Workspace,
    adapter,
    batch::Halt,
    merge::{Landing, LeftOutCause, Merge, MergedRow},
    schedule::{Allowance, Hours, Period, Reserve, Unit},
};
pub use fleet_process::confine;
use futures_util::FutureExt;
pub use futures_util::{Stream, StreamExt};
pub use jiff::{self, Timestamp};
pub use report::{Report, Yield};
pub use serde_json::{self, Value};
pub use setup::{Account, Price};
pub use store::{Activity, AttemptDetail, JobFilter, JobState, JobSummary, UsageGroup, UsageRow};
pub use submit::batch::{Batch, BatchEvent, By, Rerun};
#[cfg(feature = "job-files")]
pub use submit::jobfile::{Format, JobFile};
pub use workspace::declare_output;

/// Turns a panic, as in someone's own adapter, into a failure.
async fn unless_panic<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let panicked = |_| FailureKind::Crash.because("the adapter panicked");
    AssertUnwindSafe(work).catch_unwind().await.map_err(panicked)
}

/// Runs work that blocks on a thread where that does no harm.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// As much of a hash as tells a few things apart.
fn short_hash(hash: &blake3::Hash) -> u64 {
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}
