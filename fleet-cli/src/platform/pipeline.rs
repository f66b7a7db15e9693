//! Tells a slow command in a pipeline from a caller that has only left stdin open, through `/proc`.

use std::{
    fs::{self, DirEntry},
    io,
    iter::successors,
    os::unix::fs::MetadataExt,
};

/// Whether a process other than those that started this one can write to stdin.
pub(crate) fn stdin_may_be_a_commands_output() -> bool {
    let Some(own) = Process::read(std::process::id()) else { return true };
    let group = own.group;
    let callers = Vec::from_iter(successors(Some(own), |child| Process::read(child.parent)));
    if callers.iter().any(|caller| caller.writes_to_stdin().unwrap_or(false)) {
        return false;
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others = entries
        .filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
        .filter(|process| callers.iter().all(|caller| caller.id != process.id));
    // Another user's command, as under `sudo`, shows only that it is in this pipeline's group.
    others.any(|other| match other.writes_to_stdin() {
        Ok(writes) => writes,
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied && other.group == group,
    })
}

struct Process {
    id: u32,
    parent: u32,
    group: u32,
}

impl Process {
    /// It is `None` once the process has ended.
    fn read(id: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // The fields follow the name, which may hold any character.
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        if fields.next()? == "Z" {
            return None;
        }
        Some(Self { id, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
    }

    fn writes_to_stdin(&self) -> io::Result<bool> {
        let stdin = fs::metadata("/proc/self/fd/0")?;
        let is_stdin = |link: &DirEntry| {
            fs::metadata(link.path())
                .is_ok_and(|it| (it.dev(), it.ino()) == (stdin.dev(), stdin.ino()))
        };
        // A descriptor's link has the permissions with which it was opened.
        let is_writable =
            |link: DirEntry| link.metadata().is_ok_and(|it| !it.permissions().readonly());
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id))?
            .flatten()
            .filter(is_stdin)
            .any(is_writable))
    }
}
