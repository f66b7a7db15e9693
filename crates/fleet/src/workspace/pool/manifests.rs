//! The files that say which packages a project has. After a change to one, `setup` is run again.

use std::path::Path;

use fleet_core::Failure;
use fleet_process::Host;

use crate::workspace::git::{Git, entries};

const NAMES: [&str; 26] = [
    "package.json",
    "npm-shrinkwrap.json",
    "pnpm-workspace.yaml",
    "deno.json",
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "environment.yml",
    "pixi.toml",
    "go.mod",
    "go.sum",
    "go.work",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "libs.versions.toml",
    "Package.swift",
    "Package.resolved",
    "Podfile",
    "pubspec.yaml",
    "mix.exs",
    "build.sbt",
    "vcpkg.json",
    "Directory.Packages.props",
];
const ENDINGS: [&str; 10] = [
    ".lock",
    ".lockb",
    ".lockfile",
    "-lock.json",
    "-lock.yaml",
    ".lock.json",
    ".gradle",
    ".gradle.kts",
    ".csproj",
    ".gemspec",
];

pub(super) fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    NAMES.contains(&name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || path.contains("requirements") && (name.ends_with(".txt") || name.ends_with(".in"))
}

/// Whether a manifest or a lockfile differs between two commits of the repository at `tree`.
pub(crate) async fn manifests_differ(
    host: &Host,
    tree: &Path,
    from: &str,
    to: &str,
) -> Result<bool, Failure> {
    let git = Git::for_refs(host, tree)?;
    let names = git.run(&[&"diff-tree", &"-r", &"-z", &"--name-only", &from, &to]).await?;
    Ok(entries(&names).any(|name| is_manifest(&String::from_utf8_lossy(name))))
}
