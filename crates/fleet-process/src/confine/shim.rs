//! The scripts that a vendor's program runs in place of a shell.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use fleet_core::{
    Failure,
    confinement::{Policy, Shell},
};

use super::{
    confiner::{Confiner, Unconfinable, encode},
    request::{RUN, SERVE},
};
use crate::{host::Host, mark::Owner};

/// A vendor may start MCP servers through [`Shell::prefix`] too. It runs one unconfined if this
/// variable, in the server's own environment, holds the prefix's path.
pub const EXEMPT: &str = "FLEET_UNCONFINED";

impl Confiner {
    /// Writes the programs that keep an agent's commands to `policy`, in which `temp` is writable.
    pub fn shell(&self, host: &Host, policy: &Policy, temp: &Path) -> Result<Shell, Unconfinable> {
        let request = encode(&self.request(policy)?)?;
        let bash = host.find_program("bash").or_else(|| host.find_program("/bin/bash"));
        let bash = bash.ok_or_else(|| Unconfinable("bash is not installed".to_owned()))?;

        let mut hasher = DefaultHasher::new();
        (&self.helper, &request, &bash).hash(&mut hasher);
        let folder = self.own_shims()?.join(format!("{:016x}", hasher.finish()));
        let [program, prefix, server] =
            ["bin/bash", "prefix", "server"].map(|name| folder.join(name));
        let helper = self.helper.to_string_lossy();
        let confined = quote(&[&helper, RUN, &request, &bash.to_string_lossy()])?;
        let exemption =
            format!(r#"[ "${EXEMPT}" != "$0" ] || exec /bin/sh -c "unset {EXEMPT}; exec $1""#);
        let serve = quote(&[&helper, SERVE, &program.to_string_lossy()])?;
        write_script(&program, &format!(r#"exec {confined} "$@""#))?;
        write_script(&prefix, &format!("{exemption}\nexec {confined} -c \"$1\""))?;
        write_script(&server, &format!("exec {serve}"))?;
        Ok(Shell { program, prefix, server, temp: temp.to_owned() })
    }

    /// The folder of this process's shims. Those of processes that have ended are removed.
    fn own_shims(&self) -> io::Result<PathBuf> {
        /// Each folder is locked for as long as its process lives.
        static HELD: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
        let own = self.shims.join(Owner::current().to_string());
        let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
        if held.contains_key(&own) && own.exists() {
            return Ok(own);
        }
        fs::create_dir_all(&self.shims)?;
        // Otherwise another process could take the new folder for one that was left behind.
        let all = File::open(&self.shims)?;
        all.lock()?;
        for entry in fs::read_dir(&self.shims)?.flatten() {
            if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        fs::create_dir_all(&own)?;
        let folder = File::open(&own)?;
        folder.lock_shared()?;
        held.insert(own.clone(), folder);
        all.unlock()?;
        Ok(own)
    }
}

/// Fails unless the programs of `shell` are still there.
pub fn require(shell: &Shell) -> Result<(), Failure> {
    match [&shell.program, &shell.prefix, &shell.server].into_iter().find(|path| !path.is_file()) {
        Some(missing) => Err(Unconfinable(format!("{} is missing", missing.display())).into()),
        None => Ok(()),
    }
}

/// Writes a script, for a vendor whose commands need something done before the shim starts. It has
/// the shim's path in `$shim`, and each of `paths` in a variable of the name given.
///
/// It lies among the shims, and so is as safe from commands and as hidden from their `PATH`.
/// It is not confined itself, so it must start no program by a bare name.
pub fn relay(
    shell: &Shell,
    name: &str,
    paths: &[(&str, &Path)],
    body: &str,
) -> Result<PathBuf, Unconfinable> {
    let mut script = String::new();
    for (variable, path) in [("shim", &*shell.program)].iter().chain(paths) {
        script += &format!("readonly {variable}={}\n", quote(&[&path.to_string_lossy()])?);
    }
    script += body;
    let mut hasher = DefaultHasher::new();
    script.hash(&mut hasher);
    let path = shell.server.with_file_name(format!("{:016x}", hasher.finish())).join(name);
    write_script(&path, &script)?;
    Ok(path)
}

fn quote(words: &[&str]) -> io::Result<String> {
    shlex::try_join(words.iter().copied()).map_err(io::Error::other)
}

fn write_script(path: &Path, body: &str) -> io::Result<()> {
    let script = format!("#!/bin/sh\n{body}\n");
    if fs::read(path).is_ok_and(|found| found == script.as_bytes()) {
        return Ok(());
    }
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(script.as_bytes())?;
    #[cfg(unix)]
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(file.into_temp_path().persist(path)?)
}
