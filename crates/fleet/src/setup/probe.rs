//! Questions to a vendor that run no job: its quota, its models and its login.

use std::time::Duration;

use fleet_core::{Failure, FailureKind, Quota, text};
use fleet_process::{Process, suspension::timeout};
use fleet_vendors::Profile;

use super::{Setup, codexbar};

/// Adapters have deadlines of their own. This one is for those that do not.
const PROBE_LIMIT: Duration = Duration::from_secs(45);

impl Setup {
    /// Reads the quota of the account at `index`. A person who has asked may have to answer a dialog.
    pub(crate) async fn read_quota(
        &self,
        index: usize,
        for_person: bool,
    ) -> Result<Quota, Failure> {
        let account = &self.accounts[index];
        let mut quota = match account.quota_command.as_ref().zip(account.profile.as_ref()) {
            Some((command, profile)) => self.ask(index, run_quota_command(command, profile)).await,
            None if for_person => self.ask(index, account.adapter.refresh_quota()).await,
            None => self.ask(index, account.adapter.quota()).await,
        }?;
        if let Some(problem) = &mut quota.problem {
            self.redactor(index).message(problem);
        }
        Ok(quota)
    }

    /// Awaits a question to an account's vendor, under a deadline and with its failure safe to show.
    pub(crate) async fn ask<T>(
        &self,
        index: usize,
        question: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = || Err(FailureKind::Stalled.because("the vendor did not answer in time"));
        let answer = timeout(PROBE_LIMIT, crate::unless_panic(question)).await;
        answer.map_or_else(|_| late(), Result::flatten).map_err(|mut failure| {
            self.redactor(index).message(&mut failure.message);
            failure
        })
    }
}

async fn run_quota_command(command: &[String], profile: &Profile) -> Result<Quota, Failure> {
    let (program, args) = command.split_first().expect("an empty command is not kept");
    let mut launch = profile.launch_exactly(program, args, &profile.host.home)?;
    if let Some(name) = &profile.settings.api_key_env {
        launch.env(name, profile.host.var(name).unwrap_or_default());
    }
    let output = Process::capture(&profile.host, &launch, Duration::from_secs(15)).await?;
    let failed = |why: String| FailureKind::Protocol.because(format!("`quota_command` {why}"));
    if !output.status.success() {
        return Err(failed(match text::last_words(&output.stderr, 500) {
            "" => format!("failed ({})", output.status),
            said => format!("failed ({}): {said}", output.status),
        }));
    }
    let mut quota: Quota = match codexbar::reading(&output.stdout) {
        Some(reading) => reading.map_err(failed)?,
        None => serde_json::from_str(&output.stdout)
            .map_err(|error| failed(format!("must print {{\"windows\": [...]}}: {error}")))?,
    };
    if quota.windows.is_empty() {
        return Err(failed("printed no `windows`".into()));
    }
    for window in &mut quota.windows {
        window.used_percent = window.used_percent.clamp(0.0, 100.0);
    }
    quota.source.get_or_insert_with(|| "quota_command".into());
    Ok(quota)
}
