//! Copies files into a folder in which confined commands can write.
//!
//! Those commands may put a link anywhere in it, at any moment. So each step goes through an open
//! folder and follows no link, and nothing can be written outside.

use std::{io, path::Path};

/// Copies into `to` all that it lacks of `from`, or has another version of. It deletes nothing else.
#[cfg(unix)]
pub fn supply(from: &Path, to: &Path) -> io::Result<()> {
    unix::copy_folder(from, &std::fs::File::open(to)?)
}

/// No command is confined on this system.
#[cfg(not(unix))]
pub fn supply(_from: &Path, _to: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
mod unix {
    use std::{
        ffi::OsStr,
        fs::{self, DirEntry, File},
        hash::{BuildHasher, RandomState},
        io::{self, ErrorKind},
        os::unix::fs::MetadataExt,
        path::Path,
    };

    use rustix::fs::{
        AtFlags, Mode, OFlags, mkdirat, openat, renameat, statat, symlinkat, unlinkat,
    };

    pub(super) fn copy_folder(from: &Path, to: &File) -> io::Result<()> {
        for entry in fs::read_dir(from)? {
            match copy(&entry?, to) {
                Err(error) if !is_anothers_doing(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Other commands use both folders meanwhile, and some tools make their own read-only.
    fn is_anothers_doing(error: &io::Error) -> bool {
        matches!(
            error.kind(),
            ErrorKind::NotFound
                | ErrorKind::AlreadyExists
                | ErrorKind::PermissionDenied
                | ErrorKind::IsADirectory
        )
    }

    fn copy(entry: &DirEntry, to: &File) -> io::Result<()> {
        let (name, source) = (entry.file_name(), entry.metadata()?);
        if source.is_dir() {
            return copy_folder(&entry.path(), &enter(to, &name)?);
        }
        if let Ok(copy) = statat(to, &name, AtFlags::SYMLINK_NOFOLLOW)
            && u64::try_from(copy.st_size) == Ok(source.len())
            && copy.st_mtime >= source.mtime()
        {
            return Ok(());
        }
        // A command that is reading the old file goes on with it, and none sees half of the new.
        let draft = format!(".fleet-{:016x}", RandomState::new().hash_one(&name));
        if source.is_symlink() {
            symlinkat(fs::read_link(entry.path())?, to, &draft)?;
        } else if source.is_file() {
            let mut original = File::open(entry.path())?;
            let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(openat(to, &draft, new, Mode::RUSR | Mode::WUSR)?);
            io::copy(&mut original, &mut copy)?;
            copy.set_permissions(source.permissions())?;
            copy.set_modified(source.modified()?)?;
        } else {
            return Ok(());
        }
        renameat(to, &draft, to, &name).map_err(|error| {
            let _ = unlinkat(to, &draft, AtFlags::empty());
            error.into()
        })
    }

    /// Opens the folder `name` in `parent`, which it makes in place of anything else of that name.
    fn enter(parent: &File, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let open = || openat(parent, name, flags, Mode::empty());
        let folder = open().or_else(|_| {
            let _ = unlinkat(parent, name, AtFlags::empty());
            let _ = mkdirat(parent, name, Mode::RWXU);
            open()
        });
        Ok(folder?.into())
    }
}
