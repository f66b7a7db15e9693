//! A view of the machine that is the command's own: read-only mounts, and a private loopback.

use std::{
    env,
    ffi::CString,
    fs::{self, DirBuilder},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            fs::{DirBuilderExt, MetadataExt},
        },
    },
    path::{Path, PathBuf},
};

use fleet_core::confinement::Policy;
use rustix::{
    fs::CWD,
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
    net::{self, AddressFamily, SocketType},
    process::{getegid, geteuid},
    thread::{UnshareFlags, unshare_unsafe},
};

use crate::confine::request::is_within;

const SHARED_MEMORY: &str = "/dev/shm";
/// The sticky bit tells a placeholder from an empty folder of the person's.
const PLACEHOLDER_MODE: u32 = 0o1700;

/// Enters namespaces that keep to `policy`. Returns the private folder that is writable besides.
pub(super) fn enter(policy: &Policy) -> io::Result<Option<PathBuf>> {
    let cwd = env::current_dir()?;
    if policy.network {
        unshare(UnshareFlags::empty())?;
    } else {
        unshare(UnshareFlags::NEWNET)?;
        raise_loopback()?;
    }
    // Read-only mounts stop chmod and touch, which Landlock lets by. Copies made first stay writable.
    let copies = policy.writable.iter().map(|folder| copy(folder));
    let copies = copies.collect::<io::Result<Vec<_>>>()?;
    make_read_only(Path::new("/"))?;
    for (copy, folder) in copies.iter().zip(&policy.writable) {
        attach(copy, folder)?;
    }
    for path in &policy.read_only {
        // Only what exists can be mounted on. git shows no empty folder.
        match DirBuilder::new().mode(PLACEHOLDER_MODE).create(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => pin(path)?,
        }
    }
    // Landlock hides the others, and unlike a mount it still does once a file has been replaced.
    for path in policy.hidden.iter().filter(|path| is_within(path, &policy.writable)) {
        if path.is_dir() {
            mount::mount("none", path, "tmpfs", MountFlags::RDONLY, None)?;
        } else if path.exists() {
            mount::mount_bind("/dev/null", path)?;
        }
    }
    // The old working folder is on the mount underneath.
    env::set_current_dir(cwd)?;

    let memory = Path::new(SHARED_MEMORY);
    if !memory.is_dir() || policy.writable.iter().any(|folder| folder.starts_with(memory)) {
        return Ok(None);
    }
    mount::mount("none", memory, "tmpfs", MountFlags::empty(), None)?;
    Ok(Some(memory.to_owned()))
}

/// Enters namespaces in which only `folder` differs, by being read-only.
pub(super) fn protect(folder: &Path) -> io::Result<()> {
    let cwd = env::current_dir()?;
    unshare(UnshareFlags::empty())?;
    pin(folder)?;
    env::set_current_dir(cwd)
}

/// Removes `path` if it was only made to be mounted on, and is still empty.
pub(in crate::confine) fn remove_placeholder(path: &Path) {
    if path.symlink_metadata().is_ok_and(|found| found.mode() & 0o1777 == PLACEHOLDER_MODE) {
        let _ = fs::remove_dir(path);
    }
}

#[expect(unsafe_code)]
fn unshare(more: UnshareFlags) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: only `FILES` is unsafe, since it takes descriptors from other threads.
    unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | more) }?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    Ok(mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?)
}

/// Keeps `path` from being changed, moved or removed. For a link, that is the link itself.
fn pin(path: &Path) -> io::Result<()> {
    attach(&copy(path)?, path)?;
    make_read_only(path)
}

fn copy(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(mount::open_tree(CWD, path, flags)?)
}

fn attach(copy: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(mount::move_mount(copy, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

#[expect(unsafe_code)]
fn make_read_only(mount: &Path) -> io::Result<()> {
    let path = CString::new(mount.as_os_str().as_bytes())?;
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW;
    let (call, size) = (libc::SYS_mount_setattr, size_of_val(&change));
    // SAFETY: the kernel only reads the path, and `size` bytes of `change`. No crate wraps this call.
    let result = unsafe {
        libc::syscall(call, libc::AT_FDCWD, path.as_ptr(), flags, &raw const change, size)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[expect(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zero is valid for every field of an `ifreq`, which is what this request reads.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
