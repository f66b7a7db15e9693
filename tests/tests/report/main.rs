//! Reports, through the `fleet` binary and the library.
#![cfg(unix)]

mod example;
mod figures;
mod merged;
mod notify;
mod page;
mod rows;
mod simulation;
mod support;
mod values;
