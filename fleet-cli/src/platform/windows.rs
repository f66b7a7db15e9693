//! Signals, stdin and the console on Windows.

use std::{
    io::{self, BufRead, IsTerminal},
    os::windows::process::CommandExt,
    process::{Child, Command},
    time::Duration,
};

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c, ctrl_close};

use crate::exit::Exit;

/// Ctrl-C and Ctrl-Break, which no longer end the process by themselves once this exists.
pub(crate) struct Signals {
    interrupt: CtrlC,
    terminate: CtrlBreak,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self { interrupt: ctrl_c()?, terminate: ctrl_break()? })
    }

    /// The exit code that the next signal calls for. It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
        }
    }
}

/// Ends when the console is closed.
pub(crate) fn hangup() -> io::Result<impl Future<Output = ()>> {
    let mut close = ctrl_close()?;
    Ok(async move { close.recv().await.unwrap_or_default() })
}

/// Whether stdin has input meant for this process; `None` if it is a pipe that stays silent.
pub(crate) fn stdin_has_input(patience: Duration) -> io::Result<Option<bool>> {
    if io::stdin().is_terminal() {
        return Ok(Some(false));
    }
    // A pipe cannot be polled here, so a thread waits for the first bytes and leaves them buffered.
    let (sender, filled) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        sender.send(io::stdin().lock().fill_buf().map(|bytes| !bytes.is_empty()))
    });
    filled.recv_timeout(patience).ok().transpose()
}

pub(crate) fn spawn_detached(mut command: Command) -> io::Result<Child> {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW).spawn()
}

/// A detached process starts with a hidden console of its own.
pub(crate) fn leave_terminal() {}

/// The handles stay open here, so nothing more may be written to them.
pub(crate) fn close_standard_streams() -> io::Result<()> {
    crate::output::set_quiet(true);
    Ok(())
}

/// Windows has no Ctrl-Z.
pub(crate) fn suspend_on_request(_fleet: &fleet::Fleet) -> io::Result<impl Sized + use<>> {
    Ok(())
}
