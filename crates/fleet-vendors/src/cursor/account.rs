//! How an account signs in, and where Cursor keeps that account's files.

use std::path::{Path, PathBuf};

use fleet_core::{Failure, adapter::Launch};
use fleet_process::Platform;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Profile,
    account::logins::cursor::{config_home, user_home},
};

pub(super) const API_KEY: &str = "CURSOR_API_KEY";
pub(super) const AUTH_TOKEN: &str = "CURSOR_AUTH_TOKEN";
pub(super) const SESSION_TOKEN: &str = "CURSOR_SESSION_TOKEN";
pub(super) const STORE: &str = "AGENT_CLI_CREDENTIAL_STORE";
pub(super) const CONFIG_DIR: &str = "CURSOR_CONFIG_DIR";
pub(super) const DATA_DIR: &str = "CURSOR_DATA_DIR";
/// Every variable by which one account's files are told from another's.
pub(super) const VARIABLES: [&str; 6] =
    ["HOME", "XDG_CONFIG_HOME", "APPDATA", STORE, CONFIG_DIR, DATA_DIR];

/// The means by which an account signs in.
pub(super) enum SignIn<'a> {
    /// An API key, which draws on its owner's plan as a login does.
    Key(SecretString),
    /// An access token that the account's `env` gives.
    Token(SecretString),
    /// A login of its own, kept in a file under this folder.
    Separate(&'a Path),
    /// The login that the CLI has when the user runs it.
    Default,
}

impl<'a> SignIn<'a> {
    pub(super) fn of(profile: &'a Profile) -> Result<Self, Failure> {
        let given = |name| profile.var(name).map(|value| SecretString::from(value.trim()));
        let key = profile.api_key()?.or_else(|| given(API_KEY));
        Ok((key.map(Self::Key))
            .or_else(|| given(AUTH_TOKEN).map(Self::Token))
            .or(profile.settings.home.as_deref().map(Self::Separate))
            .unwrap_or(Self::Default))
    }

    /// Makes the CLI use this sign-in, and leave every other as it is.
    pub(super) fn apply(&self, profile: &Profile, launch: &mut Launch) {
        // With any other store, a key or token would replace the user's own login.
        match self {
            Self::Key(key) => launch.env(API_KEY, key.expose_secret()).env(STORE, "memory"),
            Self::Token(_) => launch.env(STORE, "memory"),
            Self::Separate(home) => {
                keep_git_config(profile, launch);
                launch.env(login_variable(profile), home).env(STORE, "file")
            }
            Self::Default => launch,
        };
    }
}

/// What a person does when the account's sign-in is refused.
pub(super) fn sign_in_advice(profile: &Profile) -> String {
    match (SignIn::of(profile), &profile.settings.api_key_env) {
        (Ok(SignIn::Default), _) => "Run `cursor-agent login`".to_owned(),
        (Ok(SignIn::Separate(home)), _) => {
            let (variable, home) = (login_variable(profile), home.display());
            format!("Run `cursor-agent login` with {STORE}=file and {variable}={home}")
        }
        (Ok(SignIn::Token(_)), _) => format!("Give the account a new {AUTH_TOKEN}"),
        (_, name) => {
            let name = name.as_deref().unwrap_or(API_KEY);
            format!("Put a valid key from the Cursor dashboard in {name}")
        }
    }
}

/// The variable that moves `auth.json`. `CURSOR_CONFIG_DIR` does not.
fn login_variable(profile: &Profile) -> &'static str {
    match profile.host.platform {
        Platform::Linux => "XDG_CONFIG_HOME",
        Platform::MacOs => "HOME",
        Platform::Windows => "APPDATA",
    }
}

/// The variable that moves the login would also take git's config from the agent's commands.
fn keep_git_config(profile: &Profile, launch: &mut Launch) {
    let files = [profile.host.home.join(".gitconfig"), config_home(profile).join("git/config")];
    if let Some(file) = files.into_iter().find(|file| file.is_file()) {
        launch.env.entry("GIT_CONFIG_GLOBAL".into()).or_insert(file.into());
    }
}

/// The config folder of the CLI as the user runs it for their default login.
pub(super) fn default_config_dir(profile: &Profile) -> PathBuf {
    (profile.var(CONFIG_DIR).map(PathBuf::from))
        .or_else(|| profile.var("XDG_CONFIG_HOME").map(|home| Path::new(home).join("cursor")))
        .unwrap_or_else(|| user_home(profile).join(".cursor"))
}

/// The config folder of the CLI as the user runs it for this account.
pub(super) fn user_config_dir(profile: &Profile) -> PathBuf {
    match (&profile.settings.home, profile.host.platform) {
        _ if profile.settings.env.contains_key(CONFIG_DIR) => default_config_dir(profile),
        (Some(home), Platform::Linux) => home.join("cursor"),
        (Some(home), Platform::MacOs) => home.join(".cursor"),
        _ => default_config_dir(profile),
    }
}

/// Where the CLI, as the user runs it for this account, records the folders that they trust.
pub(super) fn user_data_dir(profile: &Profile) -> PathBuf {
    match (profile.var(DATA_DIR), &profile.settings.home, profile.host.platform) {
        (Some(folder), ..) => folder.into(),
        (None, Some(home), Platform::MacOs) => home.join(".cursor"),
        _ => user_home(profile).join(".cursor"),
    }
}
