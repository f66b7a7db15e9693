//! Sets up and steers the stand-ins for Claude Code and Codex.
//!
//! They obey the [script](crate::script), in which `FAIL` takes `crash` or any
//! [`Fault`](crate::model::Fault), and read their account's state before each request.

mod agent;

use std::{fs, path::PathBuf};

pub use agent::{Agent, call_mcp, emit, run_command, write_file};
use fleet_vendors::{Profile, Settings, Vendor};

use crate::{Sandbox, built, conformance::Rig, model::Account};

const ACCOUNT: &str = "stand-in-account.json";
const STARTS: &str = "stand-in-starts";

/// One login of a stand-in, as its folder.
#[derive(Clone, Debug)]
pub struct Plan {
    home: PathBuf,
}

impl Plan {
    /// Installs the stand-in for `vendor`, and gives it a healthy login in `home/.{name}`.
    ///
    /// The login that is named after its vendor is the CLI's default one.
    pub fn install(sandbox: &Sandbox, vendor: &str, name: &str) -> Self {
        if !sandbox.path("bin").join(vendor).exists() {
            sandbox.install(vendor, built(&format!("stand-in-{vendor}")));
        }
        let plan = Self { home: sandbox.path(format!("home/.{name}")) };
        fs::create_dir_all(&plan.home).unwrap();
        plan.set(Account::default());
        plan
    }

    /// A rig on the stand-in for `vendor`, which [keeps](Rig::kept) its plan.
    pub fn rig(
        vendor: &str,
        account: Account,
        adjust: impl FnOnce(&mut Sandbox, &mut Settings),
    ) -> Rig {
        let mut sandbox = Sandbox::default();
        let plan = Self::install(&sandbox, vendor, "plan");
        plan.set(account);
        let mut settings = plan.settings();
        adjust(&mut sandbox, &mut settings);
        let adapter =
            (Vendor::named(vendor).unwrap().adapter)(Profile::new(settings, sandbox.host()));
        Rig::new(sandbox, adapter).keeping(plan)
    }

    /// In a stand-in: the login that `variable` names, or else the one in `~/.{vendor}`.
    pub fn of_this_process(vendor: &str, variable: &str) -> Self {
        let default = || PathBuf::from(std::env::var("HOME").unwrap()).join(format!(".{vendor}"));
        let plan = Self { home: std::env::var_os(variable).map_or_else(default, PathBuf::from) };
        fs::create_dir_all(&plan.home).unwrap();
        let args: Vec<_> = std::env::args().skip(1).collect();
        plan.append(STARTS, &args.join(" "));
        plan
    }

    /// The settings of an account with this login.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.home = Some(self.home.clone());
        settings
    }

    /// The login's folder.
    pub fn home(&self) -> &std::path::Path {
        &self.home
    }

    /// Changes the account's state, for running jobs too.
    pub fn set(&self, account: Account) {
        let draft = self.home.join("draft");
        fs::write(&draft, serde_json::to_string(&account).unwrap()).unwrap();
        fs::rename(draft, self.home.join(ACCOUNT)).unwrap();
    }

    /// The account's state.
    pub fn account(&self) -> Account {
        serde_json::from_slice(&fs::read(self.home.join(ACCOUNT)).unwrap_or_default())
            .unwrap_or_default()
    }

    /// What a test has put in the login's file `name`, for the stand-in to send as it is.
    pub fn dictated(&self, name: &str) -> Option<serde_json::Value> {
        serde_json::from_slice(&fs::read(self.home.join(name)).ok()?).ok()
    }

    /// The arguments of each process that has started with this login.
    pub fn starts(&self) -> Vec<String> {
        self.entries(STARTS)
    }

    fn append(&self, log: &str, entry: &str) {
        let mut file =
            fs::File::options().create(true).append(true).open(self.home.join(log)).unwrap();
        let line = format!("{}\n", serde_json::Value::from(entry));
        std::io::Write::write_all(&mut file, line.as_bytes()).unwrap();
    }

    fn entries(&self, log: &str) -> Vec<String> {
        let text = fs::read_to_string(self.home.join(log)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

/// An account on a machine in Taipei, whose clock has stopped at 2027-01-05T04:00:00Z.
pub fn profile_on_january_5() -> Profile {
    let mut host = fleet_vendors::Host::isolated("/nowhere", [("TZ", "Asia/Taipei")]);
    host.clock = std::sync::Arc::new(|| "2027-01-05T04:00:00Z".parse().unwrap());
    Profile::new(Settings::default(), host)
}

/// `messages`, one to a line.
pub fn json_lines(messages: &[serde_json::Value]) -> Vec<u8> {
    messages.iter().flat_map(|message| format!("{message}\n").into_bytes()).collect()
}

/// Replaces some part of `value`, at any depth, with something of another shape.
pub fn mangle(value: &mut serde_json::Value, random: &mut fastrand::Rng) {
    use serde_json::{Value, json};
    let parts: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(parts).filter(|_| random.u8(..8) > 0) {
        Some(part) => mangle(part, random),
        None => {
            let oddities = [
                json!(null),
                json!(-1),
                json!(u64::MAX),
                json!(1e300),
                json!("é"),
                json!([]),
                json!({}),
            ];
            *value = random.choice(oddities).unwrap();
        }
    }
}
