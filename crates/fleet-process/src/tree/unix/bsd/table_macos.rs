//! Lists processes on macOS. It is done here because sysinfo copies each one's environment to do so.

use std::time::{Duration, SystemTime};

use super::super::lineage::Row;

/// The user's live processes.
pub(super) fn rows() -> Vec<Row> {
    all_ids().into_iter().filter_map(row).collect()
}

#[expect(unsafe_code)]
fn all_ids() -> Vec<i32> {
    let mut ids = vec![0; 2048];
    loop {
        let bytes = size_of_val(ids.as_slice()) as i32;
        // SAFETY: it writes no more than `bytes` to the buffer, which is that long.
        let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), bytes) };
        let count = usize::try_from(count).unwrap_or(0);
        if count < ids.len() {
            ids.truncate(count);
            return ids;
        }
        ids.resize(ids.len() * 2, 0);
    }
}

/// `None` for a process that has ended, or is another user's.
#[expect(unsafe_code)]
fn row(pid: i32) -> Option<Row> {
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the struct holds only integers, for which zero is a value.
    let mut info: libc::proc_bsdinfo = unsafe { std::mem::zeroed() };
    // SAFETY: it writes no more than `size` to the struct, which is that long.
    let written =
        unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size) };
    if written != size || info.pbi_status == libc::SZOMB {
        return None;
    }
    let started =
        Duration::from_secs(info.pbi_start_tvsec) + Duration::from_micros(info.pbi_start_tvusec);
    Some(Row {
        pid,
        parent: info.pbi_ppid.cast_signed(),
        group: info.pbi_pgid.cast_signed(),
        started: SystemTime::UNIX_EPOCH + started,
    })
}
