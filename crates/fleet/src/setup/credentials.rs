//! The secrets that fleet masks, and the files that it keeps agents away from.

use std::path::{Path, PathBuf};

use fleet_core::Access;
use fleet_process::{Host, Redactor, secrets};
use fleet_vendors::{Profile, Settings, all_login_files};
use serde::Deserialize;

use super::{STORE_FOLDER, Setup, config_path};

/// Where developers' tools keep credentials, from the home folder.
const IN_HOME: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".oci",
    ".kube",
    ".docker/config.json",
    ".netrc",
    "_netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings-security.xml",
    ".pgpass",
    ".my.cnf",
    ".vault-token",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".password-store",
    ".local/share/keyrings",
    "Library/Keychains",
];
/// The same, from the config folder.
const IN_CONFIG: &[&str] =
    &["gh/hosts.yml", "glab-cli", "git/credentials", "gcloud", "doctl", "op", "rclone", "sops"];
/// Build tools' settings, from the home folder. A build may need them for a mirror or a proxy, so
/// they count only if they seem to hold a credential too.
const MIXED_IN_HOME: &[&str] = &[
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".yarnrc.yml",
    ".pip/pip.conf",
    ".config/pip/pip.conf",
    "Library/Application Support/pip/pip.conf",
];
/// Variables that move one of those, or name another.
const NAMED_BY: &[&str] = &[
    "AWS_SHARED_CREDENTIALS_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "NETRC",
    "NPM_CONFIG_USERCONFIG",
    "PGPASSFILE",
];
/// Variables that move a tool's whole folder, each with a credential file in it.
const MOVED_BY: &[(&str, &str)] = &[
    ("CARGO_HOME", "credentials"),
    ("CARGO_HOME", "credentials.toml"),
    ("DOCKER_CONFIG", "config.json"),
];

/// What the option `setup` gets that other confined commands do not, as a private registry needs.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SetupCredentials {
    /// The names of variables.
    pub(crate) env: Vec<String>,
    pub(crate) files: Vec<PathBuf>,
}

impl Setup {
    /// The secrets of the environment, of every account and of every MCP server.
    pub(crate) fn secrets(&self) -> &[String] {
        self.secrets.get_or_init(|| {
            let mut secrets = self.host.secrets();
            for account in &self.accounts {
                secrets.extend(account.adapter.secrets());
            }
            for server in self.mcp.values() {
                secrets.extend(secrets::configured(&server.env).map(str::to_owned));
            }
            secrets
        })
    }

    /// Masks those, and whatever secret the account at `index` has come by since.
    pub(crate) fn redactor(&self, index: usize) -> Redactor {
        let mut secrets = self.accounts[index].adapter.secrets();
        secrets.extend_from_slice(self.secrets());
        Redactor::new(secrets)
    }

    /// What an agent that works in `folder` is kept away from: always the accounts' logins and the
    /// store, and below `full` the machine's other credentials, unless the folder holds them.
    pub(crate) fn denied_paths(&self, access: Access, folder: &Path) -> Vec<PathBuf> {
        let mut paths = vec![self.host.state_dir.join(STORE_FOLDER)];
        for account in &self.accounts {
            paths.extend_from_slice(&account.login_files);
        }
        if access < Access::Full {
            for path in self.credential_paths.get_or_init(|| credential_paths(&self.host)) {
                let Ok(real) = dunce::canonicalize(path) else { continue };
                if !real.starts_with(folder) && !folder.starts_with(&real) {
                    // Some vendors match a path as it is written, and others where it leads.
                    paths.extend([path.clone(), real]);
                }
            }
        }
        paths.sort();
        paths.dedup();
        paths
    }
}

/// Where credentials would be on `host`, whether or not there are any.
fn credential_paths(host: &Host) -> Vec<PathBuf> {
    let mut paths = vec![config_path(host)];
    paths.extend(IN_HOME.iter().map(|path| host.home.join(path)));
    let mixed = MIXED_IN_HOME.iter().map(|path| host.home.join(path));
    paths.extend(mixed.filter(|path| seems_to_hold_credential(path)));
    let chosen = ["XDG_CONFIG_HOME", "APPDATA"].into_iter().filter_map(|name| host.var(name));
    for folder in chosen.map(PathBuf::from).chain([host.home.join(".config")]) {
        paths.extend(IN_CONFIG.iter().map(|path| folder.join(path)));
    }
    for value in NAMED_BY.iter().filter_map(|name| host.var(name)) {
        // `/dev/null` is a common way to switch such a file off.
        let is_stored = |path: &PathBuf| path.is_absolute() && (path.is_file() || path.is_dir());
        paths.extend(std::env::split_paths(value).filter(is_stored));
    }
    for (variable, file) in MOVED_BY {
        paths.extend(host.var(variable).map(|folder| Path::new(folder).join(file)));
    }
    // A vendor's default login is there even if every account has a home of its own.
    let default_login = Profile::new(Settings::default(), host.clone());
    paths.extend(all_login_files(&default_login));
    paths
}

fn seems_to_hold_credential(settings: &Path) -> bool {
    const WORDS: [&str; 6] = ["password", "passphrase", "token", "secret", "key", "authident"];
    if !settings.is_file() {
        return false;
    }
    let bytes = std::fs::read(settings).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes).to_lowercase();
    let has_login_in_url =
        |word: &str| word.split_once("://").is_some_and(|(_, url)| url.contains('@'));
    WORDS.iter().any(|word| text.contains(word)) || text.split_whitespace().any(has_login_in_url)
}
