//! How a caller follows a turn.

use fleet_core::{
    Failure,
    adapter::{Inbox, Progress},
};

/// Watches a turn, and may end it.
pub trait Observer: Send {
    /// Takes the next piece of progress, with secrets already masked.
    fn observe(&mut self, progress: Progress) -> impl Future<Output = ()> + Send;

    /// Resolves, with the reason, when the turn should end early. It must be cancel-safe.
    fn interruption(&mut self) -> impl Future<Output = Failure> + Send {
        std::future::pending()
    }

    /// The messages that come for the turn while it runs.
    fn inbox(&self) -> Inbox {
        Inbox::default()
    }

    /// What to mask besides the adapter's own secrets.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Observer for () {
    async fn observe(&mut self, _: Progress) {}
}

impl Observer for Vec<Progress> {
    async fn observe(&mut self, progress: Progress) {
        self.push(progress);
    }
}
