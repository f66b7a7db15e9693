//! The machine that a round runs on.

use std::{ops::Deref, path::PathBuf};

use fleet_tests::{Sandbox, built, cli::Running, eventually, procfs};

pub(super) const API_KEY: &str = "planted-4c8e1a7d92b3f605";
/// It is in `.env`, which is copied to each checkout.
pub(super) const PASSWORD: &str = "planted-b51d09e7a3c6f284";
pub(super) const SLOTS: usize = 4;

pub(super) struct Site {
    sandbox: Sandbox,
    fleet: PathBuf,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    pub(super) fn new() -> Self {
        let mut sandbox = Sandbox::default();
        sandbox.set("GIT_CONFIG_NOSYSTEM", "1").set("SOAK_API_KEY", API_KEY);
        let git = "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n";
        sandbox.write("home/.gitconfig", git);
        sandbox.write("home/check.sh", include_str!("check.sh"));
        std::fs::create_dir(sandbox.path("home/passed")).unwrap();
        let agent = sandbox.write("home/agent.sh", include_str!("agent.sh"));
        let config = format!(
            "[accounts.one]\nvendor = 'command'\ncommand = ['sh', {agent:?}]\nslots = {SLOTS}\n\
             api_key_env = 'SOAK_API_KEY'\nbilling = 'plan'\n"
        );
        sandbox.config(&config);
        let other_build = std::env::var_os("FLEET_SOAK_BINARY");
        Self { sandbox, fleet: other_build.map_or_else(|| built("fleet"), PathBuf::from) }
    }

    /// Starts fleet. Its agents and checks log their steps under `name`.
    pub(super) fn launch(&self, name: &str, args: &[&str]) -> Running {
        self.start(self.command(&self.fleet).args(args).env("SOAK_FLEET", name))
    }

    #[track_caller]
    pub(super) fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    #[track_caller]
    pub(super) fn until_no_process_is_left(&self) {
        eventually("no process is left", || procfs::processes_in(self).is_empty());
    }
}
