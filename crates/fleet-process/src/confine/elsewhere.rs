//! Systems on which fleet confines nothing.

use std::{ffi::OsStr, io, path::Path, process::Command};

use super::request::{Mechanism, Request};

pub(super) const MECHANISMS: &[Mechanism] = &[];

pub(super) fn restrict(_request: &Request, _program: &OsStr) -> io::Result<Command> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn execute(_command: Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// None is ever made here.
pub(super) fn remove_placeholder(_path: &Path) {}
