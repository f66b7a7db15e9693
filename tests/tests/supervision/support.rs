//! Shell scripts and lists of progress as agents.

use std::time::Duration;

use fleet_core::{
    Failure, FailureKind, Tool, ToolKind, ToolStatus,
    adapter::{Adapter, Answer, Capabilities, Launch, Progress, Reporter, Turn, async_trait},
};
use fleet_process::Process;
use fleet_tests::Sandbox;
use fleet_vendors::{Command, Observer, Profile, Supervisor, Transcript};

/// A limit that only a failing test reaches.
pub(crate) const LONG: Duration = Duration::from_mins(2);
pub(crate) const PATIENT: Supervisor =
    Supervisor { timeout: LONG, first_output: LONG, idle: LONG, grace: LONG };

fn profile(sandbox: &Sandbox, script: &str) -> Profile {
    sandbox.profile(|settings| settings.command = ["sh", "-c", script].map(String::from).into())
}

pub(crate) fn shell(sandbox: &Sandbox, script: &str) -> Command {
    Command::new(profile(sandbox, script))
}

pub(crate) fn launch(sandbox: &Sandbox, script: &str) -> Launch {
    profile(sandbox, script).launch("", &sandbox.project()).unwrap()
}

pub(crate) async fn spawn(sandbox: &Sandbox, script: &str) -> Process {
    Process::spawn(&sandbox.host(), &launch(sandbox, script)).await.unwrap()
}

pub(crate) async fn run(sandbox: &Sandbox, script: &str, prompt: &str) -> Transcript {
    PATIENT.run(&shell(sandbox, script), &Turn::new(prompt, sandbox.project()), &mut ()).await
}

pub(crate) fn failure_kind(transcript: &Transcript) -> Option<FailureKind> {
    transcript.failure.as_ref().map(|failure| failure.kind)
}

pub(crate) fn text(text: &str) -> Progress {
    Progress::Text(text.to_owned())
}

pub(crate) fn tool(status: ToolStatus, detail: &str) -> Progress {
    let detail = Some(detail.to_owned());
    Progress::Tool(Tool {
        id: "1".into(),
        name: "sh".into(),
        kind: ToolKind::Shell,
        status,
        detail,
    })
}

/// An agent that reports a list of progress at once, and then ends as it is told.
pub(crate) struct Scripted {
    pub(crate) progress: Vec<Progress>,
    pub(crate) then: Then,
    pub(crate) streams: bool,
    pub(crate) secrets: Vec<String>,
}

pub(crate) enum Then {
    Return(Result<Answer, Failure>),
    StopWhenAsked,
    AnswerWhenAsked,
    Hang,
}

impl Scripted {
    pub(crate) fn new(progress: impl Into<Vec<Progress>>, then: Then) -> Self {
        Self { progress: progress.into(), then, streams: true, secrets: Vec::new() }
    }
}

#[async_trait]
impl Adapter for Scripted {
    fn vendor(&self) -> &str {
        "scripted"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { streams: self.streams, ..Capabilities::default() }
    }

    async fn run(&self, _: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        for progress in &self.progress {
            reporter.report(progress.clone()).await;
        }
        match &self.then {
            Then::Return(result) => result.clone(),
            Then::StopWhenAsked => Err(reporter.stopping().await),
            Then::AnswerWhenAsked => {
                reporter.stopping().await;
                Ok(Answer::default())
            }
            Then::Hang => std::future::pending().await,
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.secrets.clone()
    }
}

/// Ends a turn, as if it had timed out, once the agent has said something.
#[derive(Default)]
pub(crate) struct CutShort {
    heard: bool,
}

impl Observer for CutShort {
    async fn observe(&mut self, progress: Progress) {
        self.heard |= matches!(progress, Progress::Text(_));
    }

    async fn interruption(&mut self) -> Failure {
        if !self.heard {
            std::future::pending::<()>().await;
        }
        FailureKind::Timeout.because("cut short")
    }
}
