//! Settings, permission rules, trust and hooks, from the files in which Cursor looks for them.

use std::{
    env,
    path::{Path, PathBuf},
};

use fleet_core::Scope;
use fleet_tests::cursor::Quirk;
use serde_json::{Value, json};

use crate::{args::Args, fail, folder, has, home, read_json, write};

pub(crate) struct Config {
    pub(crate) folder: PathBuf,
    settings: Value,
    permissions: Value,
}

impl Config {
    pub(crate) fn load(args: &Args) -> Self {
        let folder = folder("CURSOR_CONFIG_DIR")
            .or_else(|| Some(folder("XDG_CONFIG_HOME")?.join("cursor")))
            .unwrap_or_else(|| home().join(".cursor"));
        let mut settings = read_json(folder.join("cli-config.json"));
        if settings.is_null() {
            settings = json!({"version": 1, "permissions": {"allow": ["Shell(ls)"], "deny": []}});
        }
        let mut permissions = settings["permissions"].clone();
        let project = PathBuf::from(".cursor/cli.json");
        if project.exists() && !args.has("--disable-project-configs") {
            let project = read_json(project);
            permissions = project["permissions"].clone();
            let only_permissions = project.as_object().is_some_and(|keys| keys.len() == 1);
            if !(only_permissions
                && permissions["allow"].is_array()
                && permissions["deny"].is_array())
            {
                fail("project-config");
            }
        }
        for file in [home().join(".cursor/permissions.json"), ".cursor/permissions.json".into()] {
            let lists = read_json(file);
            for (list, tool) in [("terminalAllowlist", "Shell"), ("mcpAllowlist", "Mcp")] {
                for entry in lists[list].as_array().into_iter().flatten() {
                    let rule = format!("{tool}({})", entry.as_str().unwrap());
                    permissions["allow"].as_array_mut().unwrap().push(rule.into());
                }
            }
        }
        Self { folder, settings, permissions }
    }

    /// Whether the read boundary lets `path` be read unasked.
    pub(crate) fn may_read(&self, path: &str) -> bool {
        self.settings["sandbox"]["readBoundary"] != "workspace"
            || Path::new(path).starts_with(env::current_dir().unwrap())
            || self.lists("allow", "Read", path)
    }

    pub(crate) fn model(&self) -> String {
        self.settings["model"]["modelId"].as_str().unwrap_or("auto").to_owned()
    }

    pub(crate) fn save_model(&mut self, model: &str) {
        self.settings["model"] = json!({"modelId": model});
        write(self.folder.join("cli-config.json"), &self.settings);
    }

    pub(crate) fn runs_everything(&self, args: &Args) -> bool {
        (args.forces() || self.settings["approvalMode"] == "unrestricted")
            && !has(Quirk::AllowlistFallback)
    }

    /// Whether the `allow` or `deny` list has a rule for `tool` that matches `subject`.
    pub(crate) fn lists(&self, list: &str, tool: &str, subject: &str) -> bool {
        let rules = self.permissions[list].as_array().into_iter().flatten();
        rules
            .filter_map(|rule| {
                rule.as_str()?.strip_prefix(tool)?.strip_prefix('(')?.strip_suffix(')')
            })
            .any(|glob| Scope::only([glob]).contains(subject))
    }
}

pub(crate) fn pass_trust_gate(args: &Args) {
    let data = folder("CURSOR_DATA_DIR").unwrap_or_else(|| home().join(".cursor"));
    let marker = data.join(fleet_tests::cursor::trust_marker(&env::current_dir().unwrap()));
    if args.has("--trust") {
        write(marker, "{}");
    } else if !args.forces() && !marker.exists() {
        if has(Quirk::WaitsForTrust) {
            eprintln!("{}", fleet_tests::cursor::error_text("trust"));
            crate::agent::hang();
        }
        fail("trust");
    }
}

/// Whether the user or the project has Claude hooks. Here, every such hook is broken.
pub(crate) fn has_claude_hooks() -> bool {
    let files = [home().join(".claude/settings.json"), ".claude/settings.json".into()];
    files.into_iter().any(|file| read_json(file)["hooks"].is_object())
}
