//! Runs a check's command, confined as the job's own commands are.

use std::{process::ExitStatus, time::Duration};

use fleet_core::{Access, Check, Failure, FailureKind, Hint, adapter::Launch, time};
use fleet_process::{
    confine::{self, Unconfinable},
    suspension::{Instant, timeout},
};

use crate::{
    blocking,
    setup::{Confinement, Place, Setup},
    spec::Spec,
    step::script::{self, Tail},
    workspace::pool::PrivateCheckout,
};

/// A few thousand tokens, which hold the summary of any test runner.
const BYTES_KEPT: usize = 8 << 10;
/// The codes with which a shell says that it could not start a command.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

#[derive(Clone, Copy)]
pub(super) enum Location<'a> {
    Checkout(&'a PrivateCheckout),
    /// The person's own folder.
    Tree,
}

/// A check's script, with one job's values.
pub(super) struct Invocation<'a> {
    pub(super) setup: &'a Setup,
    pub(super) spec: &'a Spec,
    pub(super) script: String,
    pub(super) variables: Vec<(String, String)>,
}

pub(super) struct Ending {
    pub(super) check: Check,
    /// The words that follow "the check".
    pub(super) how: String,
    pub(super) took: Duration,
}

impl Invocation<'_> {
    /// Runs the script with the job's `answer` on its stdin.
    pub(super) async fn run(
        &self,
        location: Location<'_>,
        answer: &str,
        limit: Duration,
    ) -> Result<Ending, Failure> {
        // A shell's `read` fails on a last line that does not end.
        let newline = if answer.is_empty() || answer.ends_with('\n') { "" } else { "\n" };
        self.follow(self.launch(location)?, location, &format!("{answer}{newline}"), limit).await
    }

    /// Has the shell read the script, and run none of it. A script that is not valid cannot tell.
    pub(super) async fn parse(&self, location: Location<'_>) -> Result<Ending, Failure> {
        let mut launch = self.launch(location)?;
        if cfg!(windows) {
            launch.args = vec!["/C".into(), "exit".into()];
        } else {
            launch.args.insert(0, "-n".into());
        }
        let mut ending = self.follow(launch, location, "", self.spec.timeout()).await?;
        if ending.check.passed == Some(false) {
            ending.check.passed = None;
            ending.how = "is not a valid shell command".to_owned();
        }
        Ok(ending)
    }

    fn launch(&self, location: Location) -> Result<Launch, Failure> {
        let mut launch = script::launch(self.setup, &self.script, self.spec.cwd());
        if let Location::Checkout(checkout) = location {
            launch.cwd = checkout.folder_for(self.spec.cwd())?;
            let (name, number) = checkout.variable();
            launch.env(name, number);
        }
        for (name, value) in &self.variables {
            launch.env(name, value);
        }
        Ok(launch)
    }

    async fn follow(
        &self,
        mut launch: Launch,
        location: Location<'_>,
        input: &str,
        limit: Duration,
    ) -> Result<Ending, Failure> {
        let mut confinement = None;
        if self.spec.access() < Access::Full {
            let (confined, bounds) = self.confine(&launch, location).map_err(|why| {
                let cause = format!("`check` needs `full` access, as it cannot be confined: {why}");
                FailureKind::Check.because(cause).hinting(Hint::MendCheck)
            })?;
            launch = confined;
            confinement = Some(bounds);
        }
        let began = Instant::now();
        let mut tail = Tail::new(self.setup, BYTES_KEPT);
        let ended = timeout(limit, tail.follow(self.setup, &launch, input)).await;
        let took = began.elapsed();
        blocking(move || drop(confinement)).await;
        let (passed, exit, how) = match ended {
            Ok(Ok(status)) => judge(status),
            Ok(Err(cause)) => (None, None, format!("could not be run: {cause}")),
            Err(_) => (
                None,
                None,
                format!(
                    "did not end within the job's timeout of {}",
                    time::approximate(self.spec.timeout())
                ),
            ),
        };
        Ok(Ending { check: Check::new(passed, exit, tail.into_text()), how, took })
    }

    fn confine(
        &self,
        launch: &Launch,
        location: Location,
    ) -> Result<(Launch, Confinement), Unconfinable> {
        let setup = self.setup;
        let spec = self.spec;
        let confiner = confine::probe(&setup.host)?;
        let project = spec.tree.as_deref().unwrap_or(spec.cwd());
        let confinement = match location {
            Location::Checkout(checkout) => setup.confinement(
                Place { folder: checkout.root(), is_private: true, project },
                spec.has_network(),
            ),
            Location::Tree if spec.access() == Access::Read => {
                setup.confinement_to_read(spec.cwd(), project, spec.has_network())
            }
            Location::Tree => setup.confinement(
                Place { folder: spec.cwd(), is_private: false, project },
                spec.has_network(),
            ),
        }?;
        let mut policy = confinement.policy.clone();
        policy.kept.extend(self.variables.iter().map(|(name, _)| name.clone()));
        Ok((confiner.confine(launch, &policy)?, confinement))
    }
}

/// Whether a command that ended so has passed, its exit code, and that in words.
fn judge(status: ExitStatus) -> (Option<bool>, Option<i32>, String) {
    let (passed, how) = match status.code() {
        Some(0) => (Some(true), "passed".to_owned()),
        Some(NOT_FOUND) => (None, "names a command that was not found".to_owned()),
        Some(NOT_EXECUTABLE) => (None, "names a command that cannot be executed".to_owned()),
        Some(code) => (Some(false), format!("failed with exit code {code}")),
        None => (Some(false), format!("was ended by {status}")),
    };
    (passed, status.code(), how)
}
