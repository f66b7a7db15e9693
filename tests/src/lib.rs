//! What the end-to-end tests share: a scratch machine, a loopback server, and the little language
//! in which a prompt tells a stand-in or the mock model what to do.

pub mod batch;
pub mod cli;
pub mod conformance;
pub mod cursor;
pub mod cursor_cloud;
pub mod cursor_quota;
mod fixture;
pub mod http;
pub mod lab;
pub mod model;
pub mod plan;
#[cfg(target_os = "linux")]
pub mod procfs;
mod sandbox;
pub mod script;
mod wait;

pub use fixture::{fixture, prose};
pub use sandbox::{Sandbox, built};
#[cfg(unix)]
pub use wait::is_alive;
pub use wait::{eventually, eventually_async};

/// Compiles the examples on the manual's page about the library.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct LibraryPage;
