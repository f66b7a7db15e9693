//! The package caches of confined commands.
//!
//! They are fleet's own, one set for each project, because what a command left in the person's
//! caches would be run by their next unconfined build.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use fleet_process::{Host, paths::delete};

const FOLDER: &str = "caches";

/// Each variable, and the folder that it names. Most other tools follow `XDG_CACHE_HOME`.
const CACHES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("npm_config_devdir", "node-gyp"),
    ("pnpm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("GOCACHE", "go-build"),
    ("CCACHE_DIR", "ccache"),
    ("COMPOSER_CACHE_DIR", "composer"),
];

/// The folders that a build reads its packages from, each with what shows that it holds some.
///
/// An empty one is no use without the network, so until then the person's serves, read-only.
const STORES: &[(&str, &str, &str)] = &[
    ("CARGO_HOME", "cargo", "registry"),
    ("GOPATH", "go", "pkg"),
    ("GOMODCACHE", "go/pkg/mod", "cache"),
    ("GRADLE_USER_HOME", "gradle", "caches"),
    ("NUGET_PACKAGES", "nuget", ""),
    ("DENO_DIR", "deno", ""),
    ("COREPACK_HOME", "corepack", ""),
    ("YARN_GLOBAL_FOLDER", "yarn-berry", ""),
    ("UV_PYTHON_INSTALL_DIR", "python", ""),
];

/// Makes the folder of the caches called `name`, if need be, and marks it as used.
pub(super) fn prepare(host: &Host, name: &str) -> io::Result<PathBuf> {
    let folder = host.build_dir(FOLDER)?.join(name);
    // Only while it is new, since a command may later put links in it.
    match fs::create_dir(&folder) {
        Ok(()) => share_cargo_config(host, &folder.join("cargo"))?,
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    File::open(&folder)?.set_modified(SystemTime::now())?;
    Ok(folder)
}

/// Deletes each project's caches if they were last used longer ago than `age`.
pub(super) fn remove_unused(host: &Host, age: Duration) {
    for entry in fs::read_dir(host.build_root().join(FOLDER)).into_iter().flatten().flatten() {
        let used = entry.metadata().and_then(|folder| folder.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|since| since >= age)) {
            let _ = delete(&entry.path());
        }
    }
}

/// The variables that point tools at the caches in `folder`.
pub(super) fn variables(folder: &Path, network: bool) -> BTreeMap<String, String> {
    let usable =
        STORES.iter().filter(|(_, name, sign)| network || folder.join(name).join(sign).exists());
    let named = CACHES.iter().copied().chain(usable.map(|&(variable, name, _)| (variable, name)));
    named
        .map(|(variable, name)| (variable.into(), folder.join(name).display().to_string()))
        .collect()
}

/// Cargo keeps its settings, such as a registry's mirror, beside its packages.
fn share_cargo_config(host: &Host, own: &Path) -> io::Result<()> {
    let persons = host.var("CARGO_HOME").map_or_else(|| host.home.join(".cargo"), PathBuf::from);
    fs::create_dir_all(own)?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(persons.join("config.toml"), own.join("config.toml"))?;
    #[cfg(not(unix))]
    drop(persons);
    Ok(())
}
