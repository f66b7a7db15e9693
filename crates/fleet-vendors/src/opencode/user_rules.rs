//! Holds opencode's requests for permission to the user's own rules, which fleet's outrank.

use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::Deserialize;

use super::{config, server};
use crate::transport::acp::{Review, SessionRef};

/// opencode's own rules ask about these, whatever the user has written.
const ROUTINE_QUESTIONS: [&str; 3] = ["*", "*.env", "*.env.*"];

#[derive(Deserialize)]
struct Agent {
    name: String,
    permission: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    permission: String,
    pattern: String,
    action: String,
}

impl Rule {
    /// To ask about every call is to leave it to the job's access.
    fn allows(&self) -> bool {
        match self.action.as_str() {
            "ask" => ROUTINE_QUESTIONS.contains(&self.pattern.as_str()),
            action => action == "allow",
        }
    }
}

/// Judges the request of the call `id`, which names `locations`. A call that cannot be looked up
/// is forbidden.
pub(super) async fn review(session: SessionRef<'_>, id: &str, locations: &[PathBuf]) -> Review {
    let (call, rules) = tokio::join!(server::tool_call(session, id), users_rules(session));
    let (Some(call), Some(mut rules)) = (call, rules) else { return Review::Forbidden };

    let cwd = &session.turn.cwd;
    let argument = |name: &str| call.state.input[name].as_str().unwrap_or_default().to_owned();
    let as_matched = |path: &Path| config::relative_to_worktree(cwd, path);
    let mut paths = Vec::new();
    let (permission, subjects) = match call.tool.as_str() {
        "read" => {
            // The protocol's request names no file, and may come before the update that does.
            let file = cwd.join(argument("filePath"));
            paths.push(file.clone());
            ("read", Some(vec![as_matched(&file)]))
        }
        search @ ("grep" | "glob") => (search, Some(vec![argument("pattern")])),
        "edit" | "write" | "apply_patch" => {
            ("edit", Some(locations.iter().map(|path| as_matched(path)).collect()))
        }
        other => (other, server::request_subjects(session, id).await),
    };

    rules.retain(|rule| matches(&rule.permission, permission));
    let is_allowed = match subjects {
        Some(subjects) => subjects.iter().all(|subject| allow(&rules, subject)),
        None => allow_anything(&rules),
    };
    if is_allowed { Review::Open { paths } } else { Review::Forbidden }
}

async fn users_rules(session: SessionRef<'_>) -> Option<Vec<Rule>> {
    let agents: Vec<Agent> = server::get(session, "agent").await?;
    let plain = agents.into_iter().find(|agent| agent.name == config::PLAIN_AGENT)?;
    Some(plain.permission)
}

/// The last rule that matches decides.
fn allow(rules: &[Rule], subject: &str) -> bool {
    rules.iter().rfind(|rule| matches(&rule.pattern, subject)).is_none_or(Rule::allows)
}

fn allow_anything(rules: &[Rule]) -> bool {
    let last_blanket = rules.iter().rposition(|rule| rule.pattern == "*").unwrap_or(0);
    rules[last_blanket..].iter().all(Rule::allows)
}

/// opencode's wildcards, in which `git push *` also covers a bare `git push`.
fn matches(pattern: &str, subject: &str) -> bool {
    let (pattern, arguments) = match pattern.strip_suffix(" *") {
        Some(command) => (command, "( .*)?"),
        None => (pattern, ""),
    };
    let literal = regex_lite::escape(&pattern.replace('\\', "/"));
    let wild = literal.replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?s)^{wild}{arguments}$"))
        .is_ok_and(|regex| regex.is_match(&subject.replace('\\', "/")))
}
