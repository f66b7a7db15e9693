//! The vocabulary of fleet, and its scheduler.
//!
//! Nothing here does I/O or reads a clock. Most programs want the `fleet-dispatch` package, which
//! re-exports these types.

#![warn(missing_debug_implementations)]

pub mod adapter;
pub mod batch;
pub mod confinement;
mod event;
mod failure;
mod hint;
mod job;
pub mod lifecycle;
pub mod merge;
mod model;
mod outcome;
pub mod permissions;
mod quota;
pub mod schedule;
pub mod text;
pub mod time;

pub use event::{Event, Tool, ToolKind, ToolStatus};
pub use failure::{Failure, FailureKind};
pub use hint::Hint;
pub use job::{Access, Budget, Grant, Input, Job, Options, Strategy, ToolName, Workspace};
pub use model::{Catalog, Model, Scope, Speed};
pub use outcome::{Attempt, Check, Cost, CostSource, Outcome, ParseError, Status, Step, Usage};
pub use quota::{Balance, Billing, Quota, Spend, Window};
