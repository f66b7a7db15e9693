//! Writing a message to the selected job, and sending it.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use fleet::Fleet;
use ratatui::crossterm::event::KeyCode;

use crate::{advice, commands::resume::steer};

/// A message that is being typed.
pub(super) struct Draft {
    pub(super) job: String,
    pub(super) text: String,
    /// Whether it is for the running turn, and not for when the job has ended.
    pub(super) now: bool,
}

impl Draft {
    pub(super) fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(character) => self.text.push(character),
            KeyCode::Backspace => _ = self.text.pop(),
            KeyCode::Tab => self.now = !self.now,
            _ => {}
        }
    }

    /// Sends it, and says what came of that.
    pub(super) async fn send(self, fleet: &Fleet) -> String {
        let sent = async {
            if self.now
                && let Some(job) = steer(fleet, &self.job, &self.text).await?
            {
                return Ok(format!("{job} has the message"));
            }
            let is_simulated = fleet::internal::is_simulated(fleet);
            let job = tokio::task::spawn_blocking(move || self.queue(is_simulated)).await??;
            anyhow::Ok(format!("the message is queued as job {job}"))
        };
        sent.await.unwrap_or_else(|error| advice::on_error(&error))
    }

    /// A follow-up gets a process of its own, so that it outlasts `top`.
    fn queue(self, is_simulated: bool) -> Result<String> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["resume", "--quiet", "--detach", &self.job, "-"]);
        command.args(is_simulated.then_some("--simulate"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot start fleet")?;
        // If it ends before it reads, its own words say more than a broken pipe.
        let _ = child.stdin.take().expect("it was piped").write_all(self.text.as_bytes());
        let ended = child.wait_with_output()?;
        if !ended.status.success() {
            bail!("{}", String::from_utf8_lossy(&ended.stderr).trim());
        }
        Ok(String::from_utf8_lossy(&ended.stdout).trim().to_owned())
    }
}
