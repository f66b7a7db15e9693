//! The user's ask rules on commands, which an unattended job must not get past.
//!
//! When a part of `a && b` matches one, the CLI asks without saying so, just as it does for any
//! other compound command. It does apply a deny rule to each part, so they are made deny rules.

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
}
