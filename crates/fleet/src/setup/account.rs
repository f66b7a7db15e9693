//! An adapter, with the limits that the user puts on it.

use std::{fmt, num::NonZeroU32, path::PathBuf, sync::Arc};

use fleet_core::{
    Billing, Catalog,
    adapter::{Adapter, Capabilities},
    schedule::{Allowance, Limits, Reserve},
};
use fleet_process::Host;
use fleet_vendors::{Profile, Supervisor};

use super::no_vendor::NoVendor;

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
    /// Its settings, if it comes from the config.
    pub(crate) profile: Option<Box<Profile>>,
    pub(crate) quota_command: Option<Vec<String>>,
    /// What tells its login from another's, so that a reused name inherits no readings.
    pub(crate) login: String,
    pub(crate) login_files: Vec<PathBuf>,
    /// The `TMPDIR` in its `env`.
    pub(crate) temporary_folder: Option<PathBuf>,
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account")
            .field("name", &self.name)
            .field("vendor", &self.vendor())
            .finish_non_exhaustive()
    }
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

    /// An account with no adapter, for work that you run yourself under a
    /// [lease](crate::Fleet::lease). No job is routed to it.
    pub fn for_leases() -> Self {
        Self::new(NoVendor).leases_only()
    }

    pub(crate) fn shared(adapter: Arc<dyn Adapter>) -> Self {
        let capabilities = adapter.capabilities();
        let limits = Limits {
            billing: capabilities.billing,
            metered_unless_plan: capabilities.metered_unless_plan,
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
            profile: None,
            quota_command: None,
            login: "[null,null]".to_owned(),
            login_files: Vec::new(),
            temporary_folder: None,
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

    /// Keeps a share of its short windows for the person's own hours.
    pub fn reserve(mut self, reserve: Reserve) -> Self {
        self.limits.reserve = Some(reserve);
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

    /// Keeps jobs off it. Its adapter still reads its quota and its models, for leases.
    pub fn leases_only(mut self) -> Self {
        self.limits.leases_only = true;
        self
    }

    pub(crate) fn vendor(&self) -> &str {
        self.adapter.vendor()
    }

    /// Its key in the store.
    pub(crate) fn key(&self) -> String {
        format!("{} {} {}", self.name, self.vendor(), self.login)
    }

    /// Its limits, for a process on `host`.
    pub(crate) fn limits_on(&self, host: &Host) -> Limits {
        Limits { environment: self.environment(host), ..self.limits.clone() }
    }

    /// A fingerprint of what in the environment can decide whether its program starts and signs in.
    /// Other variables count only by name, since many differ from one terminal or run to the next.
    fn environment(&self, host: &Host) -> u64 {
        const DECISIVE: [&str; 6] = ["PATH", "HOME", "CONFIG", "PROXY", "URL", "CERT"];
        let mut hasher = blake3::Hasher::new();
        for (name, value) in host.env.iter() {
            let name = name.to_string_lossy().to_ascii_uppercase();
            // These come and go within one terminal.
            if name == "OLDPWD" || name.starts_with("FLEET_") {
                continue;
            }
            hasher.update(name.as_bytes());
            if DECISIVE.iter().any(|word| name.contains(word)) {
                hasher.update(value.as_encoded_bytes());
            }
        }
        for secret in self.adapter.secrets() {
            hasher.update(secret.as_bytes());
        }
        crate::short_hash(&hasher.finalize())
    }
}
