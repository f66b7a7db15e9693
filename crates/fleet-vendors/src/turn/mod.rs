//! What a turn needs at every vendor: deadlines, a record, and a reading of what went wrong.

pub(crate) mod classify;
pub(crate) mod hooks;
pub(crate) mod limits;
mod observer;
pub(crate) mod payer;
pub(crate) mod question;
mod recorder;
pub(crate) mod retry;
pub(crate) mod schema;
mod supervisor;
mod transcript;
pub(crate) mod version;

pub use observer::Observer;
pub use supervisor::Supervisor;
pub use transcript::Transcript;
