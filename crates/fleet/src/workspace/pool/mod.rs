//! A pool of private checkouts, each lent to one job at a time and reset for the next.
//!
//! A checkout is seen through two repositories. The job's is the `.git` in it, which borrows the
//! person's objects, is written anew for each job, and is never run by fleet. fleet's own git uses
//! the person's repository with an index of its own, so a commit needs no copying.

mod aside;
mod checkout;
mod copies;
mod discard;
mod job_git;
mod leave;
mod manifests;
mod mirror;
mod origin;
mod reserve;
mod retire;
mod slot;
mod submodules;
mod survey;
mod warm;

pub(crate) use checkout::PrivateCheckout;
pub(crate) use discard::{discard_branch, has_branch, save_work, would_remove_branch};
pub(crate) use leave::{Departure, Leftover};
pub(crate) use manifests::manifests_differ;
pub(crate) use reserve::{Reservation, Wishes};
pub(crate) use retire::{IDLE_LIMIT, remove_branch, remove_idle};
pub(crate) use slot::Claim;
