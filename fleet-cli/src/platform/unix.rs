//! Signals, stdin and the terminal on Unix.

#[cfg(target_os = "linux")]
mod pipeline;

use std::{
    fs::File,
    io::{self, Seek},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    process::{Child, Command},
    time::Duration,
};

use fleet::Fleet;
use fleet_process::suspension::freeze;
#[cfg(target_os = "linux")]
pub(crate) use pipeline::stdin_may_be_a_commands_output;
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Signal, getpid, kill_process},
};
use tokio::signal::unix::{Signal as Listener, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use crate::exit::Exit;

/// Ctrl-C and SIGTERM, which no longer end the process by themselves once this exists.
pub(crate) struct Signals {
    interrupt: Listener,
    terminate: Listener,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// The exit code that the next signal calls for. It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
        }
    }
}

/// Ends when the terminal goes away or SIGQUIT comes, neither of which then ends the process.
pub(crate) fn hangup() -> io::Result<impl Future<Output = ()>> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut quit = signal(SignalKind::quit())?;
    Ok(async move {
        tokio::select! {
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
        }
    })
}

/// Whether stdin has input meant for this process; `None` if it is a pipe that stays silent.
pub(crate) fn stdin_has_input(patience: Duration) -> io::Result<Option<bool>> {
    let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let kind = stdin.metadata()?.file_type();
    if kind.is_fifo() || kind.is_socket() {
        let timeout = patience.try_into().ok();
        return Ok((poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref())? > 0)
            .then_some(true));
    }
    // A file that is partly read belongs to a `while read` loop around us.
    Ok(Some(kind.is_file() && stdin.stream_position()? == 0))
}

/// Whether a silent stdin may come from a slow command. The system does not say who writes to a
/// pipe, but shells use no sockets for theirs.
#[cfg(not(target_os = "linux"))]
pub(crate) fn stdin_may_be_a_commands_output() -> bool {
    use rustix::fs::{FileType, fstat};
    fstat(io::stdin()).is_ok_and(|stdin| FileType::from_raw_mode(stdin.st_mode).is_fifo())
}

/// A child has only the streams that it is given.
pub(crate) fn withhold_standard_streams() {}

pub(crate) fn spawn_detached(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

pub(crate) fn leave_terminal() {
    // It fails only for a group's leader, which a process that fleet started is not.
    let _ = rustix::process::setsid();
}

pub(crate) fn close_standard_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

/// Has Ctrl-Z suspend `fleet` in good order before it stops the process, for as long as the result lives.
pub(crate) fn suspend_on_request(fleet: &Fleet) -> io::Result<AbortOnDropHandle<io::Result<()>>> {
    /// How long to wait for a store that another process holds.
    const PATIENCE: Duration = Duration::from_secs(2);
    let listen = |number: Signal| signal(SignalKind::from_raw(number.as_raw()));
    let mut requests = listen(Signal::TSTP)?;
    let fleet = fleet.clone();
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while requests.recv().await.is_some() {
            let mut continued = listen(Signal::CONT)?;
            let _frozen = freeze();
            let _suspended = tokio::select! {
                suspended = tokio::time::timeout(PATIENCE, fleet.suspend()) => suspended,
                _ = continued.recv() => continue,
            };
            // Ctrl-Z may have been pressed again meanwhile.
            requests = listen(Signal::TSTP)?;
            kill_process(getpid(), Signal::STOP)?;
            continued.recv().await;
        }
        Ok(())
    })))
}
