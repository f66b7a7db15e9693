//! One turn through `cursor-agent --print`.

use std::{pin::pin, process::ExitStatus, time::Duration};

use fleet_core::{
    Access, Failure, FailureKind,
    adapter::{Answer, Launch, Progress, Reporter, Turn},
    text,
};
use fleet_process::{MAX_LINE_BYTES, Output, Process, suspension::timeout};

use super::{
    chat,
    cli::{Attendance, Cli, Prepared},
    errors,
    stream::{Stream, StreamEnd},
};

/// An update that lands in the middle of a batch would change the program under it.
const NO_UPDATE: &str = "--disable-auto-update";
/// How long the CLI gets to save its chat and exit. It may never do so unasked.
const GRACE: Duration = Duration::from_secs(1);
const STDERR_BYTES: usize = 8 << 10;

pub(super) async fn run(cli: &Cli, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
    let (model, note) = tokio::select! {
        chosen = cli.choose_model(turn) => chosen?,
        stopped = reporter.stopping() => return Err(stopped),
    };
    reporter.report(Progress::Model(model.clone())).await;
    let mut notes = Vec::from_iter(note);
    loop {
        let mut prepared = cli.prepare(turn, Attendance::Nobody, &[NO_UPDATE]).await?;
        if let Some(chat) = &turn.resume {
            notes.extend(chat::confirm(chat, &prepared.chat_home, &turn.cwd)?);
        }
        prepared.launch.args(["-p", "--output-format", "stream-json", "--stream-partial-output"]);
        prepared.launch.args(cli.trusts().then_some("--trust"));
        // With no `--model`, a run would get whichever one was used last.
        describe_turn(prepared.launch.args(["--model", &model]), turn);

        let mut run = Run {
            cli,
            turn,
            reporter,
            model: &model,
            prepared: &prepared,
            notes: &mut notes,
            stream: Stream::default(),
            stderr: String::new(),
        };
        match run.follow().await {
            Err(failure) if !run.stream.began() && cli.drops_a_flag(&prepared, &failure) => {}
            result => return result,
        }
    }
}

/// Adds the arguments that are the same for a turn and for the interactive interface.
pub(super) fn describe_turn(launch: &mut Launch, turn: &Turn) {
    launch.args(match turn.access {
        Access::Read => &["--mode", "ask"][..],
        Access::Edit => &[],
        Access::Full => &["--force"],
    });
    if let Some(chat) = &turn.resume {
        launch.args(["--resume", &chat.id]);
    }
}

struct Run<'a> {
    cli: &'a Cli,
    turn: &'a Turn,
    reporter: &'a Reporter,
    model: &'a str,
    prepared: &'a Prepared,
    /// Notes that wait for the run to begin, so that a second start does not repeat them.
    notes: &'a mut Vec<String>,
    stream: Stream,
    /// The end of stderr, without the events that some builds repeat there.
    stderr: String,
}

impl Run<'_> {
    async fn follow(&mut self) -> Result<Answer, Failure> {
        let mut process = Process::spawn(&self.cli.profile.host, &self.prepared.launch).await?;
        process.keep_blank_lines();
        process.send(&self.turn.prompt);
        process.close_stdin();
        let result = self.read(&mut process).await;
        self.stream.flush();
        self.notes.extend(errors::obstruction(self.stream.plain()));
        self.report().await;
        // On SIGTERM the CLI stops its commands and saves the chat.
        if result.is_err() || timeout(GRACE, self.hear_out(&mut process)).await.is_err() {
            process.terminate();
            process.finish(GRACE).await;
        }
        self.report().await;
        result
    }

    /// Waits for the exit. The pipes are read in no order, so a warning may come after the result.
    async fn hear_out(&mut self, process: &mut Process) {
        loop {
            match process.next().await {
                Output::Stderr(line) => self.notes.extend(errors::obstruction(&line)),
                Output::Exited(_) => return,
                Output::Line(_) | Output::Oversized => {}
            }
        }
    }

    async fn read(&mut self, process: &mut Process) -> Result<Answer, Failure> {
        let mut stopping = pin!(self.reporter.stopping());
        loop {
            let output = tokio::select! {
                output = process.next() => output,
                stopped = &mut stopping => return Err(stopped),
            };
            let ending = match output {
                Output::Line(line) => self.stream.feed(line),
                Output::Stderr(line) => self.complain(&line),
                Output::Oversized => {
                    let megabytes = MAX_LINE_BYTES >> 20;
                    self.notes
                        .push(format!("Cursor printed a line over {megabytes} MB; it was skipped"));
                    None
                }
                Output::Exited(status) => return self.without_result(status).await,
            };
            if let Some(question) = self.stream.question.take() {
                self.stream.flush();
                self.report().await;
                return Err(question.report(self.reporter).await);
            }
            self.report().await;
            match ending {
                Some(StreamEnd::Answered(text)) => return Ok(Answer { text, ..Answer::default() }),
                Some(StreamEnd::Failed(said)) => {
                    return Err(self.failure(&said, "Cursor reported an error"));
                }
                None => {}
            }
        }
    }

    fn complain(&mut self, line: &str) -> Option<StreamEnd> {
        if line.is_empty() || line.starts_with('{') {
            return None;
        }
        self.notes.extend(errors::obstruction(line));
        self.stderr.extend([&text::clip(line, STDERR_BYTES / 2), "\n"]);
        self.stderr = text::last_words(&self.stderr, STDERR_BYTES).to_owned();
        // Some builds go on to wait for an answer that cannot come.
        let asks_for_trust = line.to_ascii_lowercase().contains(errors::UNTRUSTED);
        (asks_for_trust && !self.stream.began())
            .then(|| StreamEnd::Failed(format!("{line} for {}", self.turn.cwd.display())))
    }

    async fn report(&mut self) {
        for progress in self.stream.take_progress() {
            let progress = match progress {
                Progress::Conversation(chat) => {
                    if let Some(asked) = self.turn.resume.as_ref().filter(|old| old.id != chat.id) {
                        self.notes.push(format!(
                            "Cursor answered in chat {}, not in {}, so it may not know what was \
                             said before",
                            chat.id, asked.id
                        ));
                    }
                    Progress::Conversation(self.prepared.handle(chat.id))
                }
                Progress::Tool(mut tool) => {
                    self.prepared.relabel(&mut tool);
                    Progress::Tool(tool)
                }
                other => other,
            };
            self.reporter.report(progress).await;
        }
        if self.stream.began() {
            self.report_notes().await;
        }
    }

    async fn report_notes(&mut self) {
        self.notes.dedup();
        for note in self.notes.drain(..) {
            self.reporter.report(Progress::Note(note)).await;
        }
    }

    /// A run with no `result` has failed, unless it printed its answer as plain text.
    async fn without_result(&mut self, status: ExitStatus) -> Result<Answer, Failure> {
        let plain = self.stream.plain().to_owned();
        let is_cursors = self.stream.began()
            || plain.starts_with('⚠')
            || plain.lines().any(errors::is_error_line);
        let complaint = if is_cursors { plain.as_str() } else { "" };
        // A lost connection may have been found again, unless an error follows it.
        let is_passing = |failure: Failure| failure.kind == FailureKind::Unavailable;
        let stderr_is_calm = !self.stderr.lines().any(errors::is_error_line)
            && errors::classify(&self.cli.profile, &self.stderr, self.model).is_none_or(is_passing);
        let answered = status.success()
            && !is_cursors
            && !plain.is_empty()
            && !plain.starts_with(r#"{"type""#)
            && stderr_is_calm;
        if !answered {
            return Err(
                self.failure(complaint, &format!("Cursor ended without a result ({status})"))
            );
        }
        self.notes.push("Cursor answered in plain text, with no tool calls or usage".to_owned());
        self.report_notes().await;
        self.reporter.report(Progress::Text(plain)).await;
        Ok(Answer::default())
    }

    /// The failure that `said` or else stderr describes. `what` opens the message of an unknown one.
    fn failure(&self, said: &str, what: &str) -> Failure {
        let known = |said| errors::classify(&self.cli.profile, said, self.model);
        known(said).or_else(|| known(&self.stderr)).unwrap_or_else(|| {
            let said =
                format!("{}\n{}", text::clip(said, 500), text::last_words(&self.stderr, 1000));
            FailureKind::Crash.because(match said.trim() {
                "" => what.to_owned(),
                said => format!("{what}: {said}"),
            })
        })
    }
}
