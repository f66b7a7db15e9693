//! Seeing and steering jobs through the real binary: from a script, a terminal or another agent.
#![cfg(unix)]

mod adding;
mod background;
mod batches;
mod help;
mod history;
mod interactive;
mod live;
mod mcp;
mod mcp_batches;
mod messages;
mod pipes;
mod resuming;
mod shapes;
mod support;
mod talking;
mod telemetry;
mod terminal;
mod top;
