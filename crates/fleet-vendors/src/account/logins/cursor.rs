//! Where Cursor's CLI and its desktop app keep a login.

use std::path::PathBuf;

use fleet_process::Platform;

use crate::Profile;

/// The home folder as the account's program would see it, but for `home`.
pub(crate) fn user_home(profile: &Profile) -> PathBuf {
    profile.var("HOME").map_or_else(|| profile.host.home.clone(), PathBuf::from)
}

pub(crate) fn config_home(profile: &Profile) -> PathBuf {
    profile.var("XDG_CONFIG_HOME").map_or_else(|| user_home(profile).join(".config"), PathBuf::from)
}

/// Where desktop programs keep their settings.
pub(crate) fn app_data(profile: &Profile) -> PathBuf {
    match (profile.host.platform, profile.var("APPDATA")) {
        (Platform::Linux, _) => config_home(profile),
        (Platform::MacOs, _) => user_home(profile).join("Library/Application Support"),
        (Platform::Windows, Some(folder)) => folder.into(),
        (Platform::Windows, None) => profile.host.home.join("AppData/Roaming"),
    }
}

/// The file that holds the account's login, and the one in which older builds kept it.
pub(crate) fn auth_files(profile: &Profile) -> [PathBuf; 2] {
    let root = |usual| profile.settings.home.clone().unwrap_or(usual);
    let (current, older) = match profile.host.platform {
        Platform::Linux => (root(config_home(profile)).join("cursor"), root(config_home(profile))),
        Platform::Windows => (root(app_data(profile)).join("Cursor"), root(app_data(profile))),
        Platform::MacOs => {
            let own = profile.settings.home.as_ref().map(|home| home.join(".config"));
            (root(user_home(profile)).join(".cursor"), own.unwrap_or_else(|| config_home(profile)))
        }
    };
    [current.join("auth.json"), older.join("cursor-agent/auth.json")]
}

/// The database in which the desktop app keeps its login.
pub(crate) fn desktop_database(profile: &Profile) -> PathBuf {
    app_data(profile).join("Cursor/User/globalStorage/state.vscdb")
}

/// Every file that could hold the account's token.
pub(crate) fn files(profile: &Profile) -> Vec<PathBuf> {
    let mut files = Vec::from(auth_files(profile));
    if profile.host.platform == Platform::Windows {
        files.push(files[0].with_extension("dpapi"));
    }
    files.push(desktop_database(profile));
    files
}
