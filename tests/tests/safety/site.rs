//! A sandbox with a repository, and an account at each kind of stand-in.

use std::{
    ops::{Deref, DerefMut},
    path::PathBuf,
};

use fleet_tests::{
    Sandbox,
    batch::command_account,
    built,
    cli::{Ran, Running},
    cursor::{Quirk, StandIn},
    eventually,
    plan::Plan,
};
use serde_json::Value;

/// How to run a writing job in a checkout of its own.
pub(crate) const APART: &str = "one --access edit --workspace worktree";

/// `one` and `two` are programs that report nothing, and `cursor` ignores its rules.
pub(crate) struct Site {
    sandbox: Sandbox,
    pub(crate) cursor: StandIn,
    pub(crate) claude: Plan,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Site {
    /// A project with no git.
    pub(crate) fn bare() -> Self {
        let mut sandbox = Sandbox::default();
        sandbox.set("GIT_CONFIG_NOSYSTEM", "1");
        let identity = "[user]\nname = Test\nemail = test@example.com\n";
        sandbox.write("home/.gitconfig", format!("{identity}[init]\ndefaultBranch = main\n"));
        sandbox.install("fleet", built("fleet"));
        let cursor = StandIn::install(&sandbox, "cursor");
        cursor.behave(&[Quirk::Lawless]);
        Plan::install(&sandbox, "codex", "codex");
        let site = Self { claude: Plan::install(&sandbox, "claude", "claude"), cursor, sandbox };
        site.configure("");
        site
    }

    /// A repository whose one commit has `a.txt` and `b.txt`.
    pub(crate) fn new() -> Self {
        let site = Self::bare();
        site.sh(
            "git init -q && echo a > a.txt && echo b > b.txt && git add . && git commit -qm first",
        );
        site
    }

    /// Writes the config, with `more` after the accounts.
    pub(crate) fn configure(&self, more: &str) {
        let (one, two, cursor) =
            (command_account("one", 4), command_account("two", 1), self.cursor.config());
        self.config(&format!("{one}{two}{cursor}[accounts.claude]\n[accounts.codex]\n{more}"));
    }

    /// Runs a script in the project, and gives what it printed.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-c", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Starts fleet with `words`, split at spaces, and then `last`.
    pub(crate) fn begin(&self, words: &str, last: &str) -> Running {
        self.start_fleet(&words.split_whitespace().chain([last]).collect::<Vec<_>>())
    }

    /// Runs a job on the accounts, and with the flags, in `how`.
    #[track_caller]
    pub(crate) fn job(&self, how: &str, prompt: &str) -> Value {
        self.begin(&format!("run --json --prefer {how}"), prompt).finish().json()
    }

    /// Starts a job that does `first`, waits until it has, and holds it there until it is released.
    #[track_caller]
    pub(crate) fn hold(&self, name: &str, how: &str, first: &str) -> Held {
        let (reached, gate) = (self.path(format!("{name}.reached")), self.path(name));
        let prompt = format!("{first}\nRUN touch {}\nAWAIT {}", reached.display(), gate.display());
        let running = self.begin(&format!("run --json --prefer {how}"), &prompt);
        eventually("the job has got that far", || reached.exists());
        Held { running, gate }
    }

    #[track_caller]
    pub(crate) fn resume(&self, earlier: &Value, flags: &str, message: &str) -> Value {
        let job = earlier["job"].as_str().unwrap();
        self.begin(&format!("resume --json {flags} {job}"), message).finish().json()
    }

    #[track_caller]
    pub(crate) fn batch(&self, flags: &str, jobs: &[Value]) -> Ran {
        let lines: String = jobs.iter().map(|job| format!("{job}\n")).collect();
        let file = self.write("jobs.jsonl", lines);
        self.begin(&format!("batch --ordered {flags}"), file.to_str().unwrap()).finish()
    }

    /// The files that differ between `main` and a job's branch, a line for each.
    #[track_caller]
    pub(crate) fn committed(&self, outcome: &Value) -> String {
        self.sh(&format!("git diff --name-only main {}", outcome.get_str("branch")))
    }

    /// The text of a file that was set aside for a job.
    #[track_caller]
    pub(crate) fn set_aside(&self, outcome: &Value, path: &str) -> String {
        let file = self.path("state/set-aside").join(outcome.get_str("job")).join(path);
        std::fs::read_to_string(file).unwrap_or_else(|_| panic!("no {path} for {outcome:#}"))
    }

    /// Commits a `.gitignore` of these words.
    pub(crate) fn ignore(&self, patterns: &str) {
        self.write("project/.gitignore", patterns.replace(' ', "\n"));
        self.sh("git add .gitignore && git commit -qm ignore");
    }

    /// Asserts that a run is refused before it starts.
    #[track_caller]
    pub(crate) fn refuses(&self, flags: &str, saying: &str) {
        self.begin(&format!("run {flags}"), "hello").finish().exits(2).says(saying);
    }
}

/// A job that is waiting in mid-turn.
pub(crate) struct Held {
    pub(crate) running: Running,
    pub(crate) gate: PathBuf,
}

impl Held {
    #[track_caller]
    pub(crate) fn release(self) -> Value {
        std::fs::write(&self.gate, "").unwrap();
        self.running.finish().json()
    }
}

/// Assertions on an outcome.
pub(crate) trait Checks {
    fn ok(self) -> Self;
    fn fails(self, kind: &str, saying: &str) -> Self;
    fn changed(self, files: &[&str]) -> Self;
    fn notes(self, saying: &str) -> Self;
    fn get_str(&self, field: &str) -> &str;
}

impl Checks for Value {
    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self["status"], "ok", "{self:#}");
        self
    }

    #[track_caller]
    fn fails(self, kind: &str, saying: &str) -> Self {
        assert_eq!(self["error"]["kind"], kind, "{self:#}");
        assert!(self["error"].get_str("message").contains(saying), "{self:#}");
        self
    }

    #[track_caller]
    fn changed(self, files: &[&str]) -> Self {
        assert_eq!(self["changed"], Self::from(files), "{self:#}");
        self
    }

    #[track_caller]
    fn notes(self, saying: &str) -> Self {
        assert!(self["notes"].to_string().contains(saying), "{self:#}");
        self
    }

    #[track_caller]
    fn get_str(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_else(|| panic!("no {field} in {self:#}"))
    }
}
