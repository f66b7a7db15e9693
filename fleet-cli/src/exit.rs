//! Exit codes. They are public interface; docs/cli.md lists them.

use std::process::ExitCode;

use fleet::{Error, Failure, FailureKind, Outcome, Status};

use crate::output::{self, ClosedPipe};

/// How the process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Every job is ok.
    Ok = 0,
    /// Some job is not, or fleet's own state could not be used.
    Failed = 1,
    /// The arguments, the config or the job file are bad. Nothing was run.
    Usage = 2,
    /// No account is usable until a person acts.
    NeedsPerson = 69,
    /// Work remains and quota is out.
    OutOfQuota = 75,
    /// The job timed out.
    TimedOut = 124,
    /// Ctrl-C.
    Interrupted = 130,
    /// Whoever was reading stdout went away while jobs were running.
    ClosedPipe = 141,
    /// SIGTERM.
    Terminated = 143,
}

impl Exit {
    /// The code for a single job.
    pub fn of_outcome(outcome: &Outcome) -> Self {
        match (&outcome.error, outcome.status) {
            (None, _) => Self::Ok,
            (Some(failure), _)
                if failure.kind == FailureKind::Invalid && !outcome.attempts.is_empty() =>
            {
                Self::Failed
            }
            (Some(failure), _) if failure.kind.needs_person() => Self::NeedsPerson,
            (Some(failure), _) if failure.is_of_setup() || failure.is_of_check_itself() => {
                Self::Failed
            }
            (_, Status::Waiting) => Self::OutOfQuota,
            (Some(failure), _) => Self::of_failure(failure),
        }
    }

    /// The code for a job that this keeps from running or from finishing.
    pub fn of_failure(failure: &Failure) -> Self {
        match failure.kind {
            FailureKind::Quota => Self::OutOfQuota,
            FailureKind::Timeout => Self::TimedOut,
            FailureKind::Invalid => Self::Usage,
            kind if kind.needs_person() => Self::NeedsPerson,
            _ => Self::Failed,
        }
    }

    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<Error>() {
            Some(error) if error.is_refusal() => Self::Usage,
            Some(Error::Unavailable(failure)) => Self::of_failure(failure),
            _ => Self::Failed,
        }
    }
}

/// An error that exits with [`Exit::Usage`].
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Error::Input(message.into().into()).into()
}

/// Runs a command to its end, and reports its error if it has one.
pub fn run(command: impl Future<Output = anyhow::Result<Exit>>) -> ExitCode {
    // Jobs have a thread apart from this one, which prints and so can be held up by its reader.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(command);
        // Not waiting for blocking work, which may be a read of stdin that never ends.
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|error| {
        if error.is::<ClosedPipe>() {
            return Exit::Ok;
        }
        output::error(crate::advice::on_error(&error));
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}
