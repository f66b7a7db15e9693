//! Any program as an agent: the prompt on stdin, the answer on stdout.

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use fleet_core::{
    Failure, FailureKind,
    adapter::{Adapter, Answer, Capabilities, Launch, Login, Progress, Reporter, Turn},
    text,
};
use fleet_process::{Host, Process, confine};

use crate::{Profile, Settings, Vendor, turn::payer};

/// `EX_TEMPFAIL`, by which the program says that it is out of quota.
const OUT_OF_QUOTA: i32 = 75;

pub(crate) const VENDOR: Vendor = Vendor::new("command", |profile| Arc::new(Command::new(profile)));

/// An account that runs a program of the user's choosing.
///
/// The program finds the job's options in `FLEET_ACCESS`, `FLEET_MODEL` and `FLEET_EFFORT`. It exits
/// with 75 when it is out of quota, and may say when that ends on stderr (`resets in 2h`).
pub struct Command {
    profile: Profile,
}

crate::debug::opaque!(Command);

impl Command {
    /// The account that `profile` describes. Its `command` is the program.
    pub fn new(profile: Profile) -> Self {
        Self { profile }
    }

    /// An account that runs this program, with these arguments.
    pub fn program(command: impl IntoIterator<Item: Into<String>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self::new(Profile::new(Settings { command, ..Settings::default() }, Host::default()))
    }

    /// `launch` with `project` read-only, where the system can do that. The guard covers the rest.
    async fn keep_from_writing(&self, launch: Launch, project: &Path) -> Launch {
        let host = self.profile.host.clone();
        let Ok(Ok(confiner)) = tokio::task::spawn_blocking(move || confine::probe(&host)).await
        else {
            return launch;
        };
        confiner.protect(&launch, project).unwrap_or(launch)
    }
}

#[async_trait]
impl Adapter for Command {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            effort: true,
            billing: payer::of_any_program(&self.profile),
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let mut launch = self.profile.launch_command(&turn.cwd)?;
        launch.envs(&turn.env).env("FLEET_ACCESS", turn.access.as_str());
        launch.env("FLEET_MODEL", turn.model.as_deref().unwrap_or_default());
        launch.env("FLEET_EFFORT", turn.effort.as_deref().unwrap_or_default());
        if let Some(project) = &turn.project {
            launch = self.keep_from_writing(launch, project).await;
        }
        let mut process = Process::spawn(&self.profile.host, &launch).await?;
        process.send(&turn.prompt);
        process.close_stdin();

        // Line ends wait for more text, so that the last ones are no part of the answer.
        let mut line_ends = String::new();
        loop {
            let mut text = tokio::select! {
                text = process.next_text() => match text {
                    Some(text) => text,
                    None => break,
                },
                stopped = reporter.stopping() => {
                    process.terminate();
                    process.finish(Duration::from_secs(1)).await;
                    return Err(stopped);
                }
            };
            text.insert_str(0, &line_ends);
            let kept = text.trim_end_matches(['\r', '\n']).len();
            line_ends = text.split_off(kept.max(text.len().saturating_sub(1024)));
            reporter.report(Progress::Text(text)).await;
        }

        let status = process.exited().await;
        match status.code() {
            Some(0) => Ok(Answer::default()),
            Some(OUT_OF_QUOTA) => {
                let message = match text::last_words(process.stderr(), 1000) {
                    "" => "the program is out of quota",
                    stderr => stderr,
                };
                Err(FailureKind::Quota.because(message).until(self.profile.reset_in(message)))
            }
            _ => Err(process.crash(status)),
        }
    }

    async fn login(&self) -> Result<Login, Failure> {
        let program = self.profile.launch_command(Path::new("."))?.program;
        Ok(Login { identity: Some(program.display().to_string()), ..Login::default() })
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }
}
