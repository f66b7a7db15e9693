//! The user's ask rules on commands, which an unattended job must not get past.
//!
//! When a part of `a && b` matches one, the CLI asks without saying so, just as it does for any
//! other compound command. It does apply a deny rule to each part, so they are made deny rules.
//! It applies no rule to the script in `sh -c "…"`, so that is matched here.

use std::sync::LazyLock;

use fleet_core::Scope;
use regex_lite::Regex;
use serde::Deserialize;

/// The answer to `list_permission_rules`.
#[derive(Deserialize)]
pub(super) struct Listing {
    pub(super) state: RulesInForce,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RulesInForce {
    rules: Vec<Rule>,
    /// Whether an administrator has ruled out all rules but their own.
    #[serde(default)]
    pub(super) managed_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    behavior: String,
    rule: String,
    #[serde(default)]
    not_in_effect: bool,
}

impl RulesInForce {
    pub(super) fn asking_about_commands(&self) -> Vec<String> {
        let asks = self.rules.iter().filter(|rule| rule.behavior == "ask" && !rule.not_in_effect);
        asks.map(|rule| rule.rule.clone())
            .filter(|rule| rule.starts_with("Bash(") || rule.starts_with("PowerShell("))
            .collect()
    }

    pub(super) fn barred_commands(&self) -> BarredCommands {
        let mut patterns = Vec::new();
        for Rule { behavior, rule, not_in_effect } in &self.rules {
            if behavior != "allow"
                && !not_in_effect
                && let Some(pattern) = rule.strip_prefix("Bash(").and_then(|r| r.strip_suffix(')'))
            {
                match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
                    Some(start) => patterns.extend([start.to_owned(), format!("{start} *")]),
                    None => patterns.push(pattern.to_owned()),
                }
            }
        }
        BarredCommands {
            patterns,
            may_hide: self.managed_only && !self.asking_about_commands().is_empty(),
        }
    }
}

/// The commands that the rules deny or ask about, for the cases that the CLI does not settle.
#[derive(Default)]
pub(super) struct BarredCommands {
    patterns: Vec<String>,
    /// Whether a compound command may match an ask rule without its showing.
    pub(super) may_hide: bool,
}

impl BarredCommands {
    /// Whether `command` hands one of them to another shell.
    pub(super) fn are_nested_in(&self, command: &str) -> bool {
        static SHELL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(?:(?:ba|da|z|k|fi)?sh(?:\s+[-\w]+)*?\s+-\w*c|eval)\s")
                .expect("a valid pattern")
        });
        let Some(shell) = SHELL.find(command).filter(|_| !self.patterns.is_empty()) else {
            return false;
        };
        let barred = Scope::only(&self.patterns);
        command[shell.end()..].split(|c| ";&|(){}`'\"\\\n".contains(c)).any(|part| {
            let words = part.split_whitespace().skip_while(|word| is_preamble(word));
            barred.contains(&words.collect::<Vec<_>>().join(" "))
        })
    }
}

/// Whether a shell takes the word after this one for the command.
fn is_preamble(word: &str) -> bool {
    const WORDS: [&str; 9] = ["if", "then", "else", "do", "!", "exec", "env", "time", "xargs"];
    WORDS.contains(&word) || word.contains('=')
}
