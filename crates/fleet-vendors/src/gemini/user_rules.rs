//! The user's own policies, restated for a job that has nobody to ask.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

/// The keys by which a rule picks out some calls of a tool.
const NARROWING: [&str; 3] = ["commandPrefix", "commandRegex", "argsPattern"];

#[derive(Deserialize, Serialize)]
struct Policy {
    rule: Vec<Table>,
}

/// For each policy in `folder`, one that denies what it denies or singles out to be asked about.
///
/// A request for permission does not say which rule caused it, so fleet could not tell these from
/// the CLI's routine questions. As denials, the CLI applies them to each part of a command itself.
/// They keep their own rank, unless they are given a `priority`.
///
/// The policies stay apart, because the CLI drops a whole file for one faulty rule.
pub(super) fn as_denials(folder: &Path, priority: Option<u16>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    files.iter().filter_map(|file| restate(file, priority)).collect()
}

fn restate(file: &Path, priority: Option<u16>) -> Option<String> {
    let mut policy: Policy = toml::from_str(&fs::read_to_string(file).ok()?).ok()?;
    policy.rule.retain(restricts);
    if policy.rule.is_empty() {
        return None;
    }
    for rule in &mut policy.rule {
        rule.insert("decision".to_owned(), "deny".into());
        if let Some(priority) = priority {
            rule.insert("priority".to_owned(), i64::from(priority).into());
        }
    }
    toml::to_string(&policy).ok()
}

/// To ask about every call of a tool is to leave it to the job's access.
fn restricts(rule: &Table) -> bool {
    match rule.get("decision").and_then(Value::as_str) {
        Some("deny") => true,
        Some("ask_user") => NARROWING.iter().any(|key| rule.contains_key(*key)),
        _ => false,
    }
}
