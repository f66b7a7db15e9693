//! The Landlock rules: what can be read, and what can be changed.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

/// The version whose rights these rules were written for. An older kernel enforces what it knows.
const LATEST: ABI = ABI::V9;
/// The rest of `/dev` is hidden, since root could read a hidden file from its disk.
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];

/// Restricts this process. It fails on a kernel that lacks any right of the version `least`.
pub(super) fn restrict(
    writable: &[PathBuf],
    hidden: &[PathBuf],
    least: ABI,
) -> Result<(), RulesetError> {
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(least))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(LATEST))?
        .scope(Scope::from_all(LATEST))?
        .create()?;

    // A right on a folder holds for all below it, so the names in hidden folders show.
    allow(&mut rules, Path::new("/"), AccessFs::ReadDir.into())?;
    let holes = Vec::from_iter(hidden.iter().map(PathBuf::as_path).chain([Path::new("/dev")]));
    allow_reading_around(&mut rules, Path::new("/"), &holes)?;
    for device in DEVICES {
        let rights = AccessFs::from_file(LATEST) & !AccessFs::ResolveUnix;
        allow(&mut rules, &Path::new("/dev").join(device), rights)?;
    }
    for folder in writable {
        allow(&mut rules, folder, AccessFs::from_all(LATEST))?;
    }
    rules.restrict_self().map(drop)
}

/// Whether the rules keep a command from other programs' Unix sockets, as they do from Linux 7.1.
pub(super) fn governs_sockets() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::ResolveUnix).is_ok()
}

/// Landlock has no rule that denies, so this allows all that is beside the way to each hole.
fn allow_reading_around(
    rules: &mut RulesetCreated,
    folder: &Path,
    holes: &[&Path],
) -> Result<(), RulesetError> {
    // The rest of the way to each hole, by the entry that it is in.
    let mut within: BTreeMap<&OsStr, Vec<&Path>> = BTreeMap::new();
    for hole in holes {
        let mut parts = hole.strip_prefix("/").unwrap_or(hole).iter();
        if let Some(name) = parts.next() {
            within.entry(name).or_default().push(parts.as_path());
        }
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        match within.get(&*entry.file_name()) {
            None if kind.is_symlink() => {}
            None => allow(rules, &entry.path(), AccessFs::ReadFile | AccessFs::Execute)?,
            Some(below) if kind.is_dir() && !below.contains(&Path::new("")) => {
                allow_reading_around(rules, &entry.path(), below)?;
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// Allows nothing for a path that is gone, or is a link: that could lead to a hidden file.
fn allow(
    rules: &mut RulesetCreated,
    path: &Path,
    mut rights: BitFlags<AccessFs>,
) -> Result<(), RulesetError> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) else { return Ok(()) };
    match rustix::fs::fstat(&file).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::Directory) => {}
        Ok(FileType::Symlink) | Err(_) => return Ok(()),
        Ok(_) => rights &= AccessFs::from_file(LATEST),
    }
    rules.add_rule(PathBeneath::new(file, rights)).map(drop)
}
