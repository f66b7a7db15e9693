//! Commands that the operating system confines. Each test tries what this machine can enforce.
#![cfg(unix)]

mod jobs;
mod library;
mod policy;
mod shims;
mod support;
