//! Reports, through the `fleet` binary and the library.
#![cfg(unix)]

mod figures;
mod notify;
mod page;
mod rows;
mod support;
mod values;
