//! An adapter, with the limits that the user puts on it.

use std::{num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use fleet_core::{
    Billing, Catalog, Failure, FailureKind, Quota,
    adapter::{Adapter, Capabilities},
    schedule::{Allowance, Limits},
    text,
};
use fleet_vendors::{Profile, Redactor, Supervisor, process::Process};

/// Adapters have deadlines of their own. This one is for those that do not.
const PROBE_LIMIT: Duration = Duration::from_secs(45);

/// An account for [`Builder::account`](crate::Builder::account). Any adapter converts into one.
///
/// ```
/// use fleet::{Account, vendors::Command};
///
/// let local = Account::new(Command::program(["ollama", "run", "qwen3"])).slots(1);
/// ```
pub struct Account {
    pub(crate) name: String,
    pub(crate) adapter: Arc<dyn Adapter>,
    pub(crate) capabilities: Capabilities,
    pub(crate) limits: Limits,
    pub(crate) deadlines: Supervisor,
    pub(crate) model: Option<String>,
    pub(crate) catalog: Option<Catalog>,
    pub(crate) quota_command: Option<(Vec<String>, Profile)>,
    /// What tells its login from another's, so that a reused name inherits no readings.
    pub(crate) login: String,
    pub(crate) login_files: Vec<PathBuf>,
}

impl<A: Adapter> From<A> for Account {
    fn from(adapter: A) -> Self {
        Self::new(adapter)
    }
}

impl Account {
    /// An account with four slots, no ceiling and no overage.
    pub fn new(adapter: impl Adapter) -> Self {
        Self::shared(Arc::new(adapter))
    }

    pub(crate) fn shared(adapter: Arc<dyn Adapter>) -> Self {
        let capabilities = adapter.capabilities();
        let limits = Limits {
            billing: capabilities.billing,
            quota_interval: capabilities.quota_interval,
            quota_in_jobs: capabilities.quota_in_jobs,
            signs_in: capabilities.signs_in,
            ..Limits::default()
        };
        Self {
            name: String::new(),
            adapter,
            capabilities,
            limits,
            deadlines: Supervisor::default(),
            model: None,
            catalog: None,
            quota_command: None,
            login: "[null,null]".to_owned(),
            login_files: Vec::new(),
        }
    }

    /// Sets how many jobs may run at once, over all fleet processes. It is at least one.
    pub fn slots(mut self, slots: usize) -> Self {
        self.limits.slots = slots.max(1);
        self
    }

    /// Spaces the starts of jobs.
    pub fn starts_per_minute(mut self, starts: NonZeroU32) -> Self {
        self.limits.starts_per_minute = Some(starts);
        self
    }

    /// Sets the percentage of each window past which no job starts.
    pub fn ceiling(mut self, percent: f64) -> Self {
        self.limits.ceiling = percent;
        self
    }

    /// Allows spending beyond the plan.
    pub fn overage(mut self, allowed: bool) -> Self {
        self.limits.overage = allowed;
        self
    }

    /// Says who pays, whatever the adapter finds.
    pub fn billing(mut self, billing: Billing) -> Self {
        self.limits.billing = Some(billing);
        self
    }

    /// Adds a limit that fleet counts by itself.
    pub fn allowance(mut self, allowance: Allowance) -> Self {
        self.limits.allowances.push(allowance);
        self
    }

    /// Sets the model for jobs that name none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    pub(crate) fn vendor(&self) -> &str {
        self.adapter.vendor()
    }

    /// Its key in the store.
    pub(crate) fn key(&self) -> String {
        format!("{} {} {}", self.name, self.vendor(), self.login)
    }

    pub(crate) async fn read_quota(&self) -> Result<Quota, Failure> {
        match &self.quota_command {
            Some((command, profile)) => self.probe(run_quota_command(command, profile)).await,
            None => self.probe(self.adapter.quota()).await,
        }
    }

    /// Awaits a question to the vendor, under a deadline and with its failure safe to show.
    pub(crate) async fn probe<T>(
        &self,
        question: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = || Err(FailureKind::Stalled.because("the vendor did not answer in time"));
        let answer =
            tokio::time::timeout(PROBE_LIMIT, crate::attempt::unless_panic(question)).await;
        answer.map_or_else(|_| late(), Result::flatten).map_err(|mut failure| {
            Redactor::new(self.adapter.secrets()).message(&mut failure.message);
            failure
        })
    }
}

async fn run_quota_command(command: &[String], profile: &Profile) -> Result<Quota, Failure> {
    let (program, args) = command.split_first().expect("an empty command is not kept");
    let mut launch = profile.launch_exactly(program, args, &profile.host.home)?;
    if let Some(name) = &profile.settings.api_key_env {
        launch.env(name, profile.host.var(name).unwrap_or_default());
    }
    let output = Process::capture(&profile.host, &launch, Duration::from_secs(15)).await?;
    let failed = |why: String| FailureKind::Protocol.because(format!("`quota_command` {why}"));
    if !output.status.success() {
        return Err(failed(format!(
            "failed ({}): {}",
            output.status,
            text::last_words(&output.stderr, 500)
        )));
    }
    let mut quota: Quota = serde_json::from_str(&output.stdout)
        .map_err(|error| failed(format!("must print {{\"windows\": [...]}}: {error}")))?;
    if quota.windows.is_empty() {
        return Err(failed("printed no `windows`".into()));
    }
    for window in &mut quota.windows {
        window.used_percent = window.used_percent.clamp(0.0, 100.0);
    }
    quota.source.get_or_insert_with(|| "quota_command".into());
    Ok(quota)
}
