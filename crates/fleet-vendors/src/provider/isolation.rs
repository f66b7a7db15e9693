//! Keeps a provider's key from every other host, and a Claude login from the provider.

use std::{fs, path::Path};

use fleet_core::{Failure, FailureKind};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::table::Row;
use crate::{
    BadSetting, Profile, Settings,
    account::logins,
    claude::account::{self, AUTH_TOKEN, BASE_URL, MODELS},
};

/// Whether Claude Code takes a variable for a credential, or for where requests go.
fn redirects(name: &str) -> bool {
    const STARTS: [&str; 4] =
        ["ANTHROPIC_", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_API_KEY_", "CLAUDE_CODE_USE_"];
    let name = name.to_ascii_uppercase();
    STARTS.iter().any(|start| name.starts_with(start)) && !name.contains("_MODEL")
}

/// Where the account's jobs go.
fn api_origin(row: &Row, settings: &Settings) -> Result<String, BadSetting> {
    row.meter.origin("api_url", settings.api_url.as_deref())
}

/// Where its quota is read.
pub(super) fn quota_origin(row: &Row, settings: &Settings) -> Result<String, BadSetting> {
    match settings.quota_url.as_deref() {
        None => api_origin(row, settings),
        chosen => row.meter.origin("quota_url", chosen),
    }
}

pub(super) fn check(row: &Row, settings: &Settings) -> Result<(), BadSetting> {
    api_origin(row, settings)?;
    quota_origin(row, settings)?;
    let is_key = |name: &String| Some(name) == settings.api_key_env.as_ref();
    let Some(name) = settings.env.keys().find(|name| redirects(name) && !is_key(name)) else {
        return Ok(());
    };
    let instead = "use `api_key_env` and `api_url`, or `vendor = \"claude\"`";
    Err(("env", format!("a `{}` account cannot set {name}; {instead}", row.name)))
}

/// The account's key, unless it is one that the provider must not see.
pub(super) fn key(profile: &Profile) -> Result<SecretString, Failure> {
    let variable = profile.settings.api_key_env.as_deref().unwrap_or_default();
    let key = profile.api_key()?.unwrap_or_default();
    let flaw = match key.expose_secret() {
        "" => "is empty",
        key if key.starts_with("sk-ant-") => "holds a key or login of Anthropic's",
        _ => return Ok(key),
    };
    Err(FailureKind::Auth
        .because(format!("{variable} {flaw}"))
        .advise("Put the provider's key there"))
}

/// The account as Claude Code is to see it. It must not run unless [`check`] and [`key`] pass.
pub(super) fn for_claude(row: &Row, profile: &Profile) -> Profile {
    let (mut settings, host) = (profile.settings.clone(), &profile.host);
    let own_folder =
        || host.state_dir.join("providers").join(row.name).join(&profile.settings.name);
    settings.home.get_or_insert_with(own_folder);

    // What is in fleet's environment is meant for the user's own Claude Code.
    let inherited = host.env.keys().filter_map(|name| name.to_str());
    let is_claudes = |name: &&str| {
        redirects(name) || name.starts_with("ANTHROPIC_") || *name == "CLAUDE_CODE_SUBAGENT_MODEL"
    };
    settings.withheld.extend(inherited.filter(is_claudes).map(str::to_owned));

    // As a bearer token, which unlike `x-api-key` does not follow a redirect to another host.
    if let Some(variable) = settings.api_key_env.replace(AUTH_TOKEN.to_owned()) {
        settings.env.remove(&variable);
        settings.withheld.push(variable);
    }
    let key = key(profile).unwrap_or_default();
    settings.env.insert(AUTH_TOKEN.to_owned(), key.expose_secret().to_owned());
    let origin = api_origin(row, &settings).unwrap_or_default();
    settings.env.insert(BASE_URL.to_owned(), format!("{origin}{}", row.api_path));
    // Its calls about the account and its telemetry go to Anthropic, whatever the base URL is.
    settings.env.insert("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC".to_owned(), "1".to_owned());
    let [small, others @ ..] = MODELS;
    for (name, model) in
        others.map(|name| (name, row.model)).into_iter().chain([(small, row.small_model)])
    {
        settings.env.entry(name.to_owned()).or_insert_with(|| model.to_owned());
    }

    let mut derived = Profile::new(settings, host.clone());
    derived.service_zone = row.zone;
    derived
}

/// Fails if Claude Code would find a login, another key or another address in the account's folder.
pub(super) fn vet_home(for_claude: &Profile) -> Result<(), Failure> {
    let home = for_claude.private_dir(logins::claude_home(for_claude))?;
    let read = |file: &Path| -> Value {
        serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default()
    };
    let has_login = |file: &Path| read(file).get("claudeAiOauth").is_some();
    let overrides = |file: &Path| {
        let settings = read(file);
        let mut names = settings["env"].as_object().into_iter().flat_map(|env| env.keys());
        names.any(|name| redirects(name))
            || ["apiKeyHelper", "primaryApiKey"].iter().any(|key| settings[key].is_string())
    };
    let login = logins::claude_files(for_claude).into_iter().find(|file| has_login(file));
    let settings = [home.join("settings.json"), account::state_file(for_claude)];
    let Some(file) = login.or_else(|| settings.into_iter().find(|file| overrides(file))) else {
        return Ok(());
    };
    Err(FailureKind::Policy
        .because(format!("{} has a login, a key or an address of its own", file.display()))
        .advise("Take that out, or give the account a `home` that nothing else uses"))
}
