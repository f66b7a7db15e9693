//! A scratch machine for each mechanism that works here.

use fleet_core::adapter::Launch;
use fleet_process::confine::{self, Confiner, Policy, Shell};
use fleet_tests::Sandbox;

pub(crate) struct Cell {
    pub(crate) sandbox: Sandbox,
    pub(crate) confiner: Confiner,
    /// At first, only the project is writable.
    pub(crate) policy: Policy,
}

/// One with the strongest mechanism and one with no namespaces, or none on a machine with neither.
pub(crate) fn cells() -> impl Iterator<Item = Cell> {
    ["", "landlock"].into_iter().filter_map(|limit| {
        let mut sandbox = Sandbox::default();
        sandbox.set("FLEET_CONFINE", limit);
        let confiner = confine::probe(&sandbox.confining_host());
        let confiner = confiner.inspect_err(|why| eprintln!("not tried: {why}")).ok()?;
        let policy = Policy { writable: vec![sandbox.project()], ..Policy::default() };
        Some(Cell { sandbox, confiner, policy })
    })
}

impl Cell {
    pub(crate) fn bash(&self, script: &str) -> Launch {
        let mut launch = Launch { cwd: self.sandbox.project(), ..Launch::default() };
        launch.program = "bash".into();
        launch.args(["-c", script]).envs(&self.sandbox.env);
        launch
    }

    /// What `script` prints under the policy.
    pub(crate) fn run(&self, script: &str) -> String {
        stdout(&self.confiner.confine(&self.bash(script), &self.policy).unwrap())
    }

    pub(crate) fn shell(&self) -> Shell {
        self.confiner.shell(&self.sandbox.host(), &self.policy, &self.sandbox.project()).unwrap()
    }
}

pub(crate) fn stdout(launch: &Launch) -> String {
    let output = launch.command().output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
