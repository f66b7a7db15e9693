//! git takes the pathspecs of any `protect` pattern, and they cover every file that the same line
//! of a `.gitignore` would.
//!
//! Each byte of the input chooses a piece of the pattern.
#![no_main]

use std::{collections::BTreeSet, fs, path::Path, process::Command, sync::LazyLock};

#[path = "../../crates/fleet/src/workspace/pathspecs.rs"]
mod pathspecs;

const PIECES: [&str; 16] =
    ["a", "b", "/", "*", "**", "?", ".", "[", "]", "\\", ":", "-", " ", "é", ".rs", "[ab]"];
const FILES: [&str; 9] =
    ["a/a", "a/b/a.rs", "a/b/b", "a.rs", "b", "[a]/b", ".a/é", ":a/-b", "a b/*"];

static TREE: LazyLock<&Path> = LazyLock::new(|| {
    let tree = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/protected"));
    for file in FILES.map(|file| tree.join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    git(tree, &["init"]);
    git(tree, &["add", "."]);
    tree
});

/// The names that git lists.
fn git(tree: &Path, args: &[&str]) -> BTreeSet<String> {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(tree).args(args);
    let output = git.output().expect("git");
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect()
}

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    let piece = |choice: &u8| PIECES[usize::from(*choice) % PIECES.len()];
    let pattern = String::from_iter(choices.iter().take(6).map(piece));
    // These are refused when the job is submitted.
    if pattern.is_empty() || pattern.split('/').any(|part| part == "..") {
        return;
    }
    let specs = pathspecs::of(std::slice::from_ref(&pattern), &TREE, &TREE.join("[a]"));
    let mut list = vec!["ls-files", "-z", "--"];
    list.extend(specs.iter().map(String::as_str));
    let protected = git(&TREE, &list);
    let ignored = git(&TREE, &["ls-files", "-z", "--cached", "--ignored", "--exclude", &pattern]);
    assert!(ignored.is_subset(&protected), "{pattern:?}: {ignored:?}, and only {protected:?}");
});
