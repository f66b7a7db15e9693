//! Runs one of the user's own commands in a shell, and keeps the end of what it prints.

use std::{collections::VecDeque, path::Path, process::ExitStatus};

use fleet_core::{Failure, adapter::Launch, text};
use fleet_process::{Host, Output, Process, Redactor};

use crate::setup::Setup;

const LONGEST_LINE: usize = 500;
/// A line is masked before it is cut to that length, since half of a secret could not be.
const LONGEST_MASKED: usize = 16 << 10;
/// A command that prints without end must hold up no timeout, stop or other job.
const LINES_AT_ONCE: usize = 64;

/// The system's shell, running `script` in `folder` with all of the host's variables.
pub fn in_shell(host: &Host, script: &str, folder: &Path) -> Launch {
    let (program, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
    Launch {
        program: program.into(),
        args: vec![flag.into(), script.into()],
        env: (*host.env).clone(),
        cwd: folder.into(),
    }
}

/// The shell that runs a job's `script` in `folder`, without the accounts' keys.
pub(super) fn launch(setup: &Setup, script: &str, folder: &Path) -> Launch {
    let mut launch;
    if cfg!(windows) {
        launch = in_shell(&setup.host, script, folder);
        launch.args.insert(0, "/V:ON".into());
    } else {
        // One pipe keeps the output in its order.
        launch = in_shell(&setup.host, &format!("exec 2>&1; {script}"), folder);
    }
    let is_accounts = |name: &std::ffi::OsString| setup.withheld.iter().any(|key| name == &**key);
    launch.env.retain(|name, _| !is_accounts(name));
    launch
}

/// The last lines that a command has printed, with secrets masked.
pub(super) struct Tail {
    redactor: Redactor,
    lines: VecDeque<String>,
    bytes: usize,
    most_bytes: usize,
}

impl Tail {
    pub(super) fn new(setup: &Setup, most_bytes: usize) -> Self {
        let given = setup.setup_credentials.env.iter().filter_map(|name| setup.host.var(name));
        let secrets = Vec::from_iter(given.map(str::to_owned).chain(setup.secrets().to_vec()));
        Self { redactor: Redactor::new(secrets), lines: VecDeque::new(), bytes: 0, most_bytes }
    }

    /// Runs a command to its end. Dropping the future kills it, and keeps what it had printed.
    pub(super) async fn follow(
        &mut self,
        setup: &Setup,
        launch: &Launch,
        input: &str,
    ) -> Result<ExitStatus, Failure> {
        let mut process = Process::spawn(&setup.host, launch).await?;
        process.send(input);
        process.close_stdin();
        loop {
            for _ in 0..LINES_AT_ONCE {
                match process.next().await {
                    Output::Line(line) => self.push(&String::from_utf8_lossy(line)),
                    Output::Stderr(line) => self.push(&line),
                    Output::Oversized => {}
                    Output::Exited(status) => return Ok(status),
                }
            }
            tokio::task::yield_now().await;
        }
    }

    fn push(&mut self, line: &str) {
        let size = |line: &str| line.len().min(LONGEST_LINE) + 1;
        self.bytes += size(line);
        self.lines.push_back(text::clip(line, LONGEST_MASKED));
        while self.bytes > self.most_bytes
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= size(&oldest);
        }
    }

    pub(super) fn into_text(self) -> String {
        let show = |mut line: String| {
            self.redactor.message(&mut line);
            text::clip(&line, LONGEST_LINE)
        };
        Vec::from_iter(self.lines.into_iter().map(show)).join("\n")
    }
}
