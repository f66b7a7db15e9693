//! Child processes, the deadlines of a turn, and what is read from a program's output.
#![cfg(unix)]

mod deadlines;
mod descendants;
mod lines;
mod pipes;
mod resets;
mod secrets;
mod support;
