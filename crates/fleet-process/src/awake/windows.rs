//! A hold on Windows: a state of the calling thread, which ends with that thread.

use std::io;

use windows_sys::Win32::System::Power::{
    ES_CONTINUOUS, ES_SYSTEM_REQUIRED, EXECUTION_STATE, SetThreadExecutionState,
};

use crate::host::Host;

pub(super) struct Hold(());

impl Hold {
    pub(super) fn take(_host: &Host) -> io::Result<Self> {
        set_state(ES_CONTINUOUS | ES_SYSTEM_REQUIRED).map(Self)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = set_state(ES_CONTINUOUS);
    }
}

#[expect(unsafe_code)]
fn set_state(state: EXECUTION_STATE) -> io::Result<()> {
    // SAFETY: it takes only flags.
    match unsafe { SetThreadExecutionState(state) } {
        0 => Err(io::Error::other("Windows refused")),
        _ => Ok(()),
    }
}
