//! An adapter on a scratch machine, and the means to watch its turns.

use std::{any::Any, fs, ops::Deref, sync::Arc, time::Duration};

use fleet_core::{
    Access, Failure, FailureKind, Quota,
    adapter::{Adapter, Capabilities, Progress, Support, Turn},
};
use fleet_process::confine::{self, Commands, Policy};
use fleet_vendors::{Observer, Supervisor, Transcript};

use crate::{Sandbox, eventually_async};

/// An adapter under test.
pub struct Rig {
    /// The adapter.
    pub adapter: Arc<dyn Adapter>,
    /// The machine that it runs on.
    pub sandbox: Sandbox,
    /// What every turn starts from: the project, and the least access that the adapter offers.
    pub template: Turn,
    /// The name under which the agent knows the tool `ping` of the MCP server `demo`.
    pub mcp_tool: &'static str,
    /// The deadlines, which only a failing test reaches.
    pub supervisor: Supervisor,
    /// Whether the vendor's program is the real one. A stand-in has no sandbox of its own.
    pub is_real: bool,
    /// Whether the agent reads its own folder without asking, where fleet cannot deny it a path.
    pub reads_folder_unasked: bool,
    kept: Vec<Box<dyn Any + Send + Sync>>,
}

impl Rig {
    /// `adapter`, which was made for `sandbox`.
    pub fn new(sandbox: Sandbox, adapter: Arc<dyn Adapter>) -> Self {
        let mut template = Turn::new("", sandbox.project());
        let offered = |&access: &_| adapter.capabilities().support(access) != Support::Unsupported;
        template.access =
            [Access::Read, Access::Edit].into_iter().find(offered).unwrap_or(Access::Full);
        let supervisor = Supervisor { timeout: Duration::from_mins(3), ..Supervisor::default() };
        Self {
            adapter,
            sandbox,
            template,
            mcp_tool: "mcp__demo__ping",
            supervisor,
            is_real: false,
            reads_folder_unasked: false,
            kept: vec![],
        }
    }

    /// Keeps something alive as long as the rig, such as a server.
    pub fn keeping(mut self, thing: impl Any + Send + Sync) -> Self {
        self.kept.push(Box::new(thing));
        self
    }

    /// The thing of this type that the rig is [`keeping`](Self::keeping).
    pub fn kept<T: Any>(&self) -> &T {
        self.kept.iter().find_map(|thing| thing.downcast_ref()).expect("the rig keeps one")
    }

    /// What the adapter declares.
    pub fn can(&self) -> Capabilities {
        self.adapter.capabilities()
    }

    /// Whether the agent works on this machine, and can be given `access`.
    pub fn works_here_with(&self, access: Access) -> bool {
        !self.can().remote && self.can().support(access) != Support::Unsupported
    }

    /// Gives later turns `edit` access and confined commands, with a policy that `adjust` has
    /// changed. It returns false if the vendor or this machine cannot confine them.
    pub fn confine(&mut self, adjust: impl FnOnce(&mut Policy)) -> bool {
        let (host, commands) = (self.sandbox.confining_host(), self.can().commands);
        if commands == Commands::None || commands == Commands::OwnSandbox && !self.is_real {
            return false;
        }
        let Ok(confiner) = confine::probe(&host) else { return false };
        let temp = host.private_dir("tmp/job").unwrap();
        let mut policy = Policy::default();
        policy.env.insert("TMPDIR".into(), temp.display().to_string());
        policy.writable.extend([self.sandbox.project(), temp.clone()]);
        adjust(&mut policy);
        if commands == Commands::Shim {
            self.template.shell = Some(confiner.shell(&host, &policy, &temp).unwrap());
        }
        self.template.access = Access::Edit;
        self.template.deny = policy.hidden.clone();
        self.template.policy = Some(policy);
        true
    }

    /// A turn with this script, in which `$ROOT` stands for the sandbox.
    pub fn turn(&self, script: &str) -> Turn {
        let root = self.sandbox.path("").display().to_string();
        let mut turn = self.template.clone();
        turn.prompt = script.replace("$ROOT/", &root);
        turn
    }

    /// Runs a script.
    pub async fn ask(&self, script: &str) -> Run {
        self.ask_with(script, |_| {}).await
    }

    /// Runs a script, in a turn that `adjust` has changed.
    pub async fn ask_with(&self, script: &str, adjust: impl FnOnce(&mut Turn)) -> Run {
        let mut turn = self.turn(script);
        adjust(&mut turn);
        self.watch(&turn, |_| {}, || false).await
    }

    /// Runs a turn, shows its progress to `look`, and stops it once `enough` holds.
    pub async fn watch(
        &self,
        turn: &Turn,
        look: impl FnMut(&Progress) + Send,
        enough: impl FnMut() -> bool + Send,
    ) -> Run {
        let mut watcher = Watcher { progress: Vec::new(), look, enough };
        let transcript = self.supervisor.run(&*self.adapter, turn, &mut watcher).await;
        Run { transcript, progress: watcher.progress }
    }

    /// The command lines of the processes that work in the sandbox. It needs Linux.
    pub fn processes(&self) -> Vec<String> {
        let root = self.sandbox.path("");
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        all.filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|d| d.starts_with(&root)))
            .filter_map(|process| fs::read_to_string(process.join("cmdline")).ok())
            .map(|line| line.replace('\0', " "))
            .collect()
    }

    /// Waits until no process in the sandbox has `word` in its command line.
    pub async fn until_gone(&self, word: &str) {
        let gone = || !self.processes().iter().any(|line| line.contains(word));
        eventually_async(&format!("no `{word}` process is left"), gone).await;
    }
}

/// A turn that is over.
#[derive(Debug)]
pub struct Run {
    /// Its record.
    pub transcript: Transcript,
    /// All that it reported.
    pub progress: Vec<Progress>,
}

impl Run {
    /// The closing message of a turn that must have gone well.
    #[track_caller]
    pub fn answer(&self) -> &str {
        assert_eq!(self.failure, None, "{:#?}", self.progress);
        &self.text
    }

    /// The failure of a turn that must have failed in this way.
    #[track_caller]
    pub fn failed(&self, kind: FailureKind) -> &Failure {
        assert_eq!(self.failure.as_ref().map(|failure| failure.kind), Some(kind), "{self:#?}");
        self.failure.as_ref().unwrap()
    }

    /// All the text that was streamed.
    pub fn said(&self) -> String {
        let texts = self.progress.iter().filter_map(|progress| match progress {
            Progress::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The last reading that had any window.
    pub fn quota(&self) -> Option<&Quota> {
        self.progress.iter().rev().find_map(|progress| match progress {
            Progress::Quota(quota) if !quota.windows.is_empty() => Some(&**quota),
            _ => None,
        })
    }
}

impl Deref for Run {
    type Target = Transcript;

    fn deref(&self) -> &Transcript {
        &self.transcript
    }
}

struct Watcher<L, E> {
    progress: Vec<Progress>,
    look: L,
    enough: E,
}

impl<L: FnMut(&Progress) + Send, E: FnMut() -> bool + Send> Observer for Watcher<L, E> {
    async fn observe(&mut self, progress: Progress) {
        (self.look)(&progress);
        self.progress.push(progress);
    }

    async fn interruption(&mut self) -> Failure {
        while !(self.enough)() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        FailureKind::Stopped.because("the test has seen enough")
    }
}
