//! `fleet run`, and what `resume` shares with it.

use std::{
    io::{IsTerminal, Read},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use anyhow::{Context as _, Result};
use fleet::{Event, Fleet, Job, Request, internal::text};

use crate::{
    context::Context,
    exit::{Exit, usage},
    interrupts::{Interrupts, exit_if_stuck},
    options::{JobFlags, Persistence},
    output::{self, ClosedPipe, Live, Stdout},
    platform,
};

/// How long a pipe that no command feeds may be silent before it is taken to carry nothing for us.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);
/// Just past the limit on a prompt, so that the library can refuse it.
const MOST_INPUT: u64 = fleet::internal::MAX_PROMPT_BYTES as u64 + 4;

/// Run one job, and print its answer
///
/// A terminal gets the account, the tools and the text as they come; a pipe gets only the answer.
/// The output of a command that is piped in is added to the prompt.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet run \"Summarise this repository\"
  fleet run --prefer cursor,claude --access edit \"Fix the failing test\"
  git diff | fleet run \"Review this\"
  fleet run --schema risks.json \"List the risks\" | jq .")]
pub(crate) struct Args {
    /// The task. With none, or `-`, it is read from stdin
    prompt: Option<String>,
    #[command(flatten)]
    how: Invocation,
}

/// The flags of a single job.
#[derive(clap::Args)]
pub(super) struct Invocation {
    /// Print the outcome as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Print events as JSON lines, ending with the outcome
    #[arg(long, conflicts_with = "json")]
    pub(super) events: bool,
    /// Print the job's id, and go on in the background
    #[arg(short, long, conflicts_with = "events")]
    pub(super) detach: bool,
    /// Add stdin to the prompt, however long it takes to come
    #[arg(long)]
    stdin: bool,
    /// Leave stdin alone, as in a `while read` loop
    #[arg(short, long, conflicts_with = "stdin")]
    no_stdin: bool,
    /// The rest of a prompt that lacks its quotes
    #[arg(hide = true)]
    stray_words: Vec<String>,
    #[command(flatten)]
    pub(super) persistence: Persistence,
    #[command(flatten)]
    pub(super) job: JobFlags,
    /// Whether a pipe on stdin was silent for too long, and so is not in the prompt.
    #[arg(skip)]
    left_out_stdin: bool,
}

impl Args {
    pub(crate) async fn run(mut self, context: &Context) -> Result<Exit> {
        let job = self.how.job(context, Some(self.prompt.unwrap_or_else(|| "-".to_owned())))?;
        context
            .with_fleet(async |fleet| self.how.follow(context, fleet, job, Request::new).await)
            .await
    }
}

impl Invocation {
    /// The job that these flags describe, with stdin read if it is meant for us.
    pub(super) fn job(&mut self, context: &Context, prompt: Option<String>) -> Result<Job> {
        if !self.stray_words.is_empty() {
            let words =
                Vec::from_iter(prompt.into_iter().chain(self.stray_words.clone())).join(" ");
            return Err(usage(format!(
                "the prompt is one argument; put it in quotes, as in {:?}",
                text::clip(&words, 80)
            )));
        }
        if self.detach {
            context.detach()?;
        }
        let prompt = match prompt {
            None if !self.stdin => String::new(),
            Some(prompt) if prompt != "-" => self.with_piped_input(prompt)?,
            _ => {
                if std::io::stdin().is_terminal() {
                    output::note("type the prompt, and end it with Ctrl-D");
                }
                Some(read_stdin()?).filter(|text| !text.is_empty()).ok_or_else(|| {
                    usage("the prompt is empty; give it as an argument, or on stdin")
                })?
            }
        };
        Ok(Job::new(prompt).options(self.job.clone().into()))
    }

    fn with_piped_input(&mut self, prompt: String) -> Result<String> {
        let has_input = if self.stdin || self.no_stdin {
            Some(self.stdin)
        } else {
            platform::stdin_has_input(STDIN_PATIENCE)?
        };
        let input = match has_input {
            Some(true) if self.stdin => read_stdin()?,
            Some(true) => read_stdin_unasked(STDIN_PATIENCE)?,
            Some(false) => return Ok(prompt),
            None if platform::stdin_may_be_a_commands_output() => {
                read_stdin_unasked(Duration::ZERO)?
            }
            // The command may have written and ended just now.
            None if platform::stdin_has_input(Duration::ZERO)?.is_some() => read_stdin()?,
            None => {
                self.left_out_stdin = true;
                output::warn(
                    "stdin was silent for 3s, so it is left out; --stdin waits for it, and -n skips the wait",
                );
                return Ok(prompt);
            }
        };
        if input.trim().is_empty() {
            return Ok(prompt);
        }
        if !self.stdin {
            output::warn(format!(
                "added {} from stdin to the prompt; -n leaves stdin alone",
                text::count(input.lines().count(), "line")
            ));
        }
        Ok(format!("{prompt}\n\n{input}"))
    }

    /// Starts the job, and shows it until it ends.
    pub(super) async fn follow(
        &self,
        context: &Context,
        fleet: &Fleet,
        job: Job,
        into_request: impl FnOnce(Job) -> Request,
    ) -> Result<Exit> {
        // Log lines would break into text that is streamed.
        let mut live = Live::new(job.options.schema.is_some() || context.is_verbose());
        let mut request = self.persistence.apply(into_request(job));
        if self.left_out_stdin {
            request = fleet::internal::noting(request, "the job ran without its piped input");
        }
        let mut interrupts = Interrupts::listen()?;
        let mut run = fleet.start(request).await?;
        if self.detach {
            let id = if self.json {
                serde_json::json!({"job": run.job()}).to_string()
            } else {
                run.job().to_owned()
            };
            context.announce(&id)?;
        } else if !self.json && !self.events {
            live.waiting("waiting for an account");
        }

        let mut stdout = Stdout::default();
        let mut interrupted = None;
        loop {
            let event = tokio::select! {
                biased;
                signal = interrupts.next() => {
                    if let Some(first) = interrupted.replace(signal) {
                        let _guard = exit_if_stuck(first);
                        let _ = stdout.flush();
                        return Ok(first);
                    }
                    run.stop();
                    live.waiting("stopping; Ctrl-C again kills it");
                    continue;
                }
                event = run.next() => Some(event.expect("the loop ends at the last event")?),
                // Flushing only when no event is ready lets a flood of them go out in large writes.
                () = async {}, if stdout.is_buffering() && interrupted.is_none() => None,
            };
            let _guard = interrupted.map(exit_if_stuck);
            let shown = match &event {
                Some(event) => self.show(event, &mut stdout, &mut live),
                None => stdout.flush(),
            };
            match (shown, event) {
                (Err(error), _) if !error.is::<ClosedPipe>() => return Err(error),
                (_, Some(Event::Done { outcome })) => {
                    return Ok(match interrupted {
                        Some(signal) if !outcome.is_ok() => signal,
                        _ => Exit::of_outcome(&outcome),
                    });
                }
                (Err(_), _) if interrupted.is_none() => {
                    interrupted = Some(Exit::ClosedPipe);
                    run.stop();
                }
                _ => {}
            }
        }
    }

    fn show(&self, event: &Event, stdout: &mut Stdout, live: &mut Live) -> Result<()> {
        match event {
            _ if self.detach => Ok(()),
            Event::Done { .. } if self.events => stdout.json(event),
            _ if self.events => stdout.buffer_json(event),
            Event::Done { outcome } if self.json => stdout.json(outcome),
            Event::Note { text } if self.json => {
                output::note(text);
                Ok(())
            }
            _ if self.json => Ok(()),
            _ => live.show(event),
        }
    }
}

/// Reads input that nobody asked for, and says so if that holds the job up for longer than `patience`.
fn read_stdin_unasked(patience: Duration) -> Result<String> {
    let (reading, read) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if read.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            output::warn(
                "waiting for the end of stdin, to add it to the prompt; -n leaves it alone",
            );
        }
    });
    let input = read_stdin();
    drop(reading);
    input
}

/// All of stdin as text, or as much as shows it to be too long for a prompt.
pub fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MOST_INPUT).read_to_end(&mut bytes).context("cannot read stdin")?;
    // A diff may hold a few bytes of another encoding, and is still worth reading.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
