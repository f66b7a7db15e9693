//! A child process, with its pipes served together and its whole tree owned.

use std::{fmt, io, process::ExitStatus, time::Duration};

use fleet_core::{Failure, FailureKind, adapter::Launch, text};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout},
};

use crate::{
    clock::{self, timeout},
    host::Host,
    lines::{Lines, Split},
    mark::Mark,
    paths::require_folder,
    tree::{self, Tree},
};

/// The longest line that is read. Longer ones are dropped, and reported as such.
pub const MAX_LINE_BYTES: usize = 16 << 20;
const STDERR_TAIL_BYTES: usize = 8 << 10;
/// How long a dead child's pipes may stay silent and open, held by something that got away.
const PIPE_PATIENCE: Duration = Duration::from_millis(200);

/// What a child did next.
#[derive(Debug)]
pub enum Output<'a> {
    /// It wrote a line to stdout.
    Line(&'a [u8]),
    /// It wrote a line to stdout that is over [`MAX_LINE_BYTES`].
    Oversized,
    /// It wrote a line to stderr, given here without colours.
    Stderr(String),
    /// It has exited, its descendants are dead, and all its output has been given.
    Exited(ExitStatus),
}

/// All that a child wrote.
#[derive(Debug)]
pub struct Captured<T = String> {
    /// How it exited.
    pub status: ExitStatus,
    /// Its stdout.
    pub stdout: T,
    /// The end of its stderr, without colours.
    pub stderr: String,
}

/// A running program. Dropping it kills the program and all its descendants.
///
/// Those that left its process group die a moment later: see [`kills_finished`](crate::kills_finished).
pub struct Process {
    tree: Tree,
    stdin: Option<ChildStdin>,
    unsent: io::Cursor<Vec<u8>>,
    close_when_sent: bool,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    stderr_tail: String,
    exit: Option<ExitStatus>,
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("exit", &self.exit).finish_non_exhaustive()
    }
}

impl Process {
    /// Does now what the first [`spawn`](Self::spawn) would have to, for a caller with time to spare.
    pub fn prepare() {
        tree::prepare();
    }

    /// Starts a program, once children are not [frozen](crate::suspension::freeze).
    ///
    /// Nothing is read or written unless one of the other async methods is polled.
    pub async fn spawn(host: &Host, launch: &Launch) -> Result<Self, Failure> {
        let mut command = tokio::process::Command::from((host.launcher)(launch));
        let piped = std::process::Stdio::piped;
        command.stdin(piped()).stdout(piped()).stderr(piped());
        let spawned = clock::while_running(|| Tree::spawn(command)).await;
        let mut tree = spawned.map_err(|error| cannot_start(launch, &error))?;
        let (stdin, stdout, stderr) = tree.pipes();
        tracing::trace!(program = %launch.program.display(), "started a process");
        Ok(Self {
            tree,
            stdin,
            unsent: io::Cursor::default(),
            close_when_sent: false,
            stdout: Pipe { reader: stdout, lines: Lines::new(MAX_LINE_BYTES) },
            stderr: Pipe { reader: stderr, lines: Lines::new(1 << 20) },
            stderr_tail: String::new(),
            exit: None,
        })
    }

    /// Runs a program that takes no input, and returns the text that it wrote.
    ///
    /// Dropping the future kills the program and all its descendants.
    pub async fn capture(
        host: &Host,
        launch: &Launch,
        limit: Duration,
    ) -> Result<Captured, Failure> {
        let Captured { status, stdout, stderr } =
            Self::capture_bytes(host, launch, limit, MAX_LINE_BYTES).await?;
        Ok(Captured { status, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr })
    }

    /// As [`capture`](Self::capture), for output of up to `most` bytes that need not be text.
    pub async fn capture_bytes(
        host: &Host,
        launch: &Launch,
        limit: Duration,
        most: usize,
    ) -> Result<Captured<Vec<u8>>, Failure> {
        Self::exchange(host, launch, &[], limit, most).await
    }

    /// As [`capture_bytes`](Self::capture_bytes), with `input` as the program's stdin.
    pub async fn exchange(
        host: &Host,
        launch: &Launch,
        input: &[u8],
        limit: Duration,
        most: usize,
    ) -> Result<Captured<Vec<u8>>, Failure> {
        let mut process = Self::spawn(host, launch).await?;
        process.send(input);
        process.close_stdin();
        let program = launch.program.display();
        let collect = async {
            while process.stdout.lines.space().len() <= most {
                while process.next_stderr().is_some() {}
                if let Some(status) = process.drained() {
                    let stdout = std::mem::take(process.stdout.lines.space());
                    return Ok(Captured { status, stdout, stderr: process.stderr().to_owned() });
                }
                process.serve_pipes().await;
            }
            Err(FailureKind::Protocol.because(format!("{program} printed too much")))
        };
        timeout(limit, collect).await.unwrap_or_else(|_| {
            let limit = fleet_core::time::approximate(limit);
            Err(FailureKind::Stalled.because(format!("{program} did not answer in {limit}")))
        })
    }

    /// Runs a brief program that must not be cut short, such as one that holds a lock file.
    ///
    /// It is not frozen with the other children, and it runs to its end even if the future is
    /// dropped or this process is killed.  It must read its `input` before it prints much.
    pub async fn run_to_end(
        host: &Host,
        launch: &Launch,
        input: &[u8],
    ) -> Result<Captured<Vec<u8>>, Failure> {
        let mut command = tokio::process::Command::from((host.launcher)(launch));
        let piped = std::process::Stdio::piped;
        tree::set_apart(command.stdin(piped()).stdout(piped()).stderr(piped()));
        let run = async {
            let mut child = clock::while_running(|| command.spawn()).await?;
            if let Some(mut stdin) = child.stdin.take() {
                // If it ends without reading, its status says why.
                let _ = stdin.write_all(input).await;
            }
            child.wait_with_output().await
        };
        let output = run.await.map_err(|error| cannot_start(launch, &error))?;
        let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        Ok(Captured { status: output.status, stdout: output.stdout, stderr })
    }

    /// Gives stdout's empty lines too.
    pub fn keep_blank_lines(&mut self) {
        self.stdout.lines.keep_blanks();
    }

    /// Queues bytes for stdin. A child that does not read them does no harm.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        if self.stdin.is_some() {
            self.unsent.get_mut().extend_from_slice(bytes.as_ref());
        }
    }

    /// Queues one line of JSON for stdin.
    pub fn send_json(&mut self, message: &serde_json::Value) {
        self.send(format!("{message}\n"));
    }

    /// Closes stdin once all that is queued has been written.
    pub fn close_stdin(&mut self) {
        self.close_when_sent = true;
    }

    /// Waits for the next line or the exit. It is cancel-safe.
    pub async fn next(&mut self) -> Output<'_> {
        loop {
            match self.stdout.lines.advance() {
                Some(Split::Line(line)) => return Output::Line(self.stdout.lines.get(line)),
                Some(Split::Oversized) => return Output::Oversized,
                None => {}
            }
            if let Some(line) = self.next_stderr() {
                return Output::Stderr(line);
            }
            match self.drained() {
                Some(status) => return Output::Exited(status),
                None => self.serve_pipes().await,
            }
        }
    }

    /// Waits for more of stdout as plain text; `None` after the exit. It is cancel-safe.
    pub async fn next_text(&mut self) -> Option<String> {
        loop {
            while self.next_stderr().is_some() {}
            let text = self.stdout.lines.take_text();
            if !text.is_empty() {
                return Some(text);
            }
            match self.drained() {
                Some(_) => return None,
                None => self.serve_pipes().await,
            }
        }
    }

    /// Waits for the exit, discarding stdout.
    pub async fn exited(&mut self) -> ExitStatus {
        loop {
            if let Output::Exited(status) = self.next().await {
                return status;
            }
        }
    }

    /// The end of what has been written to stderr, without colours.
    pub fn stderr(&self) -> &str {
        text::last_words(&self.stderr_tail, STDERR_TAIL_BYTES).trim()
    }

    /// The label that the program and all its descendants carry.
    pub fn mark(&self) -> Mark {
        self.tree.mark()
    }

    /// Asks the program, and not its descendants, to stop: SIGTERM on Unix.
    pub fn terminate(&mut self) {
        self.tree.terminate();
    }

    /// Closes stdin, gives the program `grace` to exit, and kills whatever is left.
    pub async fn finish(mut self, grace: Duration) {
        self.close_stdin();
        let _ = timeout(grace, self.exited()).await;
    }

    /// The failure for an exit that came before any result.
    pub fn crash(&self, status: ExitStatus) -> Failure {
        let ended = format!("the program ended without a result ({status})");
        FailureKind::Crash.because(match text::last_words(self.stderr(), 1000) {
            "" => ended,
            stderr => format!("{ended}: {stderr}"),
        })
    }

    fn drained(&self) -> Option<ExitStatus> {
        let pipes_closed = self.stdout.reader.is_none() && self.stderr.reader.is_none();
        if pipes_closed { self.exit } else { None }
    }

    fn next_stderr(&mut self) -> Option<String> {
        let line = loop {
            if let Split::Line(line) = self.stderr.lines.advance()? {
                break String::from_utf8_lossy(self.stderr.lines.get(line));
            }
        };
        let line = console::strip_ansi_codes(&line).into_owned();
        if self.stderr_tail.len() > 2 * STDERR_TAIL_BYTES {
            self.stderr_tail = text::last_words(&self.stderr_tail, STDERR_TAIL_BYTES).to_owned();
        }
        self.stderr_tail.extend([&text::clip(&line, STDERR_TAIL_BYTES / 2), "\n"]);
        Some(line)
    }

    async fn serve_pipes(&mut self) {
        if self.exit.is_none() {
            self.serve_first_ready().await;
        } else if timeout(PIPE_PATIENCE, self.serve_first_ready()).await.is_err() {
            // `timeout` looks at the pipes first, so a busy machine loses none of their output.
            self.stdout.close();
            self.stderr.close();
        }
    }

    /// Does one read, write or wait.
    async fn serve_first_ready(&mut self) {
        if self.unsent.position() >= self.unsent.get_ref().len() as u64 {
            self.unsent = io::Cursor::default();
            if self.close_when_sent {
                self.stdin = None;
            }
        }
        let write = async {
            match &mut self.stdin {
                Some(stdin) if !self.unsent.get_ref().is_empty() => {
                    stdin.write_buf(&mut self.unsent).await
                }
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            written = write => if written.is_err() {
                self.stdin = None;
            },
            () = self.stdout.read() => {}
            () = self.stderr.read() => {}
            status = self.tree.wait(), if self.exit.is_none() => self.exit = Some(status),
        }
    }
}

struct Pipe<R> {
    reader: Option<R>,
    lines: Lines,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    /// Reads once. After the pipe has closed it never resolves.
    async fn read(&mut self) {
        let Some(reader) = &mut self.reader else { return std::future::pending().await };
        if let Ok(0) | Err(_) = reader.read_buf(self.lines.space()).await {
            self.close();
        }
    }

    fn close(&mut self) {
        self.reader = None;
        self.lines.end();
    }
}

fn cannot_start(launch: &Launch, error: &io::Error) -> Failure {
    if let Err(missing) = require_folder(&launch.cwd) {
        return missing;
    }
    let kind = match error.kind() {
        io::ErrorKind::NotFound
        | io::ErrorKind::PermissionDenied
        | io::ErrorKind::ExecutableFileBusy => FailureKind::NotInstalled,
        io::ErrorKind::ArgumentListTooLong | io::ErrorKind::InvalidInput => FailureKind::Invalid,
        _ => FailureKind::Crash,
    };
    kind.because(format!("cannot start {}: {error}", launch.program.display()))
}
