//! Signals, stdin and the console on Windows.

use std::{
    fs::File,
    io::{self, BufRead, IsTerminal},
    os::windows::{io::IntoRawHandle, process::CommandExt},
    process::{Child, Command},
    time::Duration,
};

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::{
    Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::{
        Console::{
            GetStdHandle, STD_ERROR_HANDLE, STD_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE,
            SetStdHandle,
        },
        IO::CancelIoEx,
        Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW},
    },
};

use crate::exit::Exit;

const STANDARD_STREAMS: [STD_HANDLE; 3] = [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE];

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

/// The system does not say who writes to a pipe.
pub(crate) fn stdin_may_be_a_commands_output() -> bool {
    true
}

/// Keeps children from inheriting this process's streams on top of those that they are given.
/// A detached one would hold the caller's pipes open until it ended.
#[expect(unsafe_code)]
pub(crate) fn withhold_standard_streams() {
    for stream in STANDARD_STREAMS {
        // SAFETY: neither call touches memory, and a stream that is absent only makes them fail.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
}

pub(crate) fn spawn_detached(mut command: Command) -> io::Result<Child> {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW).spawn()
}

/// A detached process starts with a hidden console of its own.
pub(crate) fn leave_terminal() {}

#[expect(unsafe_code)]
pub(crate) fn close_standard_streams() -> io::Result<()> {
    // No other thread may be halfway through a write.
    let _writers = (io::stdout().lock(), io::stderr().lock());
    for stream in STANDARD_STREAMS {
        let null = File::options().read(true).write(true).open("NUL")?;
        // SAFETY: std asks for a stream's handle at each use, so nothing keeps the one that is closed.
        unsafe {
            let old = GetStdHandle(stream);
            if SetStdHandle(stream, null.into_raw_handle()) == 0 {
                return Err(io::Error::last_os_error());
            }
            // A thread may still be waiting for a silent stdin, and closing would wait for it.
            CancelIoEx(old, std::ptr::null());
            CloseHandle(old);
        }
    }
    Ok(())
}

/// Windows has no Ctrl-Z.
pub(crate) fn suspend_on_request(_fleet: &fleet::Fleet) -> io::Result<impl Sized + use<>> {
    Ok(())
}
