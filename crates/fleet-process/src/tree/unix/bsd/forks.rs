//! Tells when a process starts another, so that a shell which lives for a moment is still seen.

use std::{mem::MaybeUninit, os::fd::OwnedFd, sync::LazyLock, time::Duration};

use rustix::{
    event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue},
    process::Pid,
};

static QUEUE: LazyLock<Option<OwnedFd>> = LazyLock::new(|| kqueue().ok());

/// Has [`wait`] end whenever `pid` forks. The system forgets the request when that process exits.
pub(super) fn watch(pid: i32) {
    let Some(pid) = Pid::from_raw(pid) else { return };
    let forks = EventFilter::Proc { pid, flags: ProcessEvents::FORK };
    let request = Event::new(forks, EventFlags::ADD | EventFlags::CLEAR, std::ptr::null_mut());
    // It fails if the process has ended.
    exchange(&[request], &mut [], Duration::ZERO);
}

/// Blocks until a watched process has forked, or for `limit`.
pub(super) fn wait(limit: Duration) {
    if !exchange(&[], &mut [MaybeUninit::uninit(); 64], limit) {
        std::thread::sleep(limit);
    }
}

/// Says whether the call succeeded.
#[expect(unsafe_code)]
fn exchange(requests: &[Event], events: &mut [MaybeUninit<Event>], limit: Duration) -> bool {
    let Some(queue) = &*QUEUE else { return false };
    // SAFETY: the requests name processes, and no descriptor that could be closed.
    unsafe { kevent(queue, requests, events, Some(limit)) }.is_ok()
}
