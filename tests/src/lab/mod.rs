//! A scratch machine on which the real vendor CLIs talk to the mock model.
//!
//! A module per vendor adds a method that installs its CLI, makes up a login, and returns the
//! account's [`Settings`].

mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod qwen;

use std::path::{Path, PathBuf};

use fleet_vendors::{Profile, Settings, Vendor};

use crate::{Sandbox, conformance::Rig, model::MockModel};

/// A sandbox and a mock model, inside the namespace that `tests/lab.sh` makes.
pub struct Lab {
    /// The machine.
    pub sandbox: Sandbox,
    /// The model that every CLI is pointed at.
    pub model: MockModel,
    programs: PathBuf,
}

impl Lab {
    /// A new lab. It panics anywhere that a real CLI could reach a real service.
    pub fn enter() -> Self {
        let given = |name| {
            PathBuf::from(std::env::var_os(name).expect("this must be started by tests/lab.sh"))
        };
        let (programs, scratch) = (given("FLEET_LAB_BIN"), given("FLEET_LAB_SCRATCH"));
        let routes = std::fs::read_to_string("/proc/net/route").unwrap();
        assert!(routes.lines().count() <= 1, "the lab must have no network but loopback");
        Self { sandbox: Sandbox::within(&scratch), model: MockModel::default(), programs }
    }

    /// A new lab whose config has one `account`, named `real`, followed by `more`.
    pub fn with_account(vendor: &str, account: fn(&Self, &str) -> Settings, more: &str) -> Self {
        let lab = Self::enter();
        lab.sandbox.config(&(account_table(vendor, &account(&lab, "real")) + more));
        lab
    }

    /// The real CLI of this name, which is put on the sandbox's `PATH`.
    pub fn install(&self, name: &str) -> PathBuf {
        let installed = self.sandbox.path(Path::new("bin").join(name));
        if installed.exists() {
            return installed;
        }
        self.sandbox.install(name, self.programs.join(name))
    }

    /// An account with a home of its own, and these variables.
    fn account(
        &self,
        name: &str,
        env: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Settings {
        let mut settings = Settings::default();
        settings.name = name.to_owned();
        settings.home = Some(self.sandbox.path(format!("home/{name}")));
        settings.env.extend(env.into_iter().map(|(name, value)| (name.to_owned(), value)));
        settings
    }

    /// The account that `settings` describe, ready for the conformance suite.
    pub fn rig(self, vendor: &str, settings: Settings) -> Rig {
        let vendor = Vendor::named(vendor).expect("a registered vendor");
        let adapter = (vendor.adapter)(Profile::new(settings, self.sandbox.host()));
        let mut rig = Rig::new(self.sandbox, adapter).keeping(self.model);
        rig.is_real = true;
        rig
    }
}

/// The account that `settings` describe, as a table of fleet's config.
pub fn account_table(vendor: &str, settings: &Settings) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let mut table = format!("[accounts.{}]\nvendor = {}\n", settings.name, quoted(vendor));
    if !settings.command.is_empty() {
        table += &format!("command = {}\n", serde_json::json!(settings.command));
    }
    table.extend(
        settings.home.iter().map(|home| format!("home = {}\n", quoted(&home.to_string_lossy()))),
    );
    table.extend(
        settings.api_key_env.iter().map(|name| format!("api_key_env = {}\n", quoted(name))),
    );
    table.extend(
        settings.env.iter().map(|(name, value)| format!("env.{name} = {}\n", quoted(value))),
    );
    table
}
