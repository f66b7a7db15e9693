//! What differs on macOS and Windows, as far as a host that only claims to be one can show it.

use std::{fs, path::PathBuf};

use fleet_core::Access;
use fleet_tests::cursor::{FAR_FUTURE, auth_json, jwt};
use fleet_vendors::Platform;
use serde_json::Value;

use crate::*;

fn move_to(platform: Platform, rig: &mut Rig) {
    let mut profile = rig.kept::<Profile>().clone();
    profile.host.platform = platform;
    rig.adapter = Arc::new(Cursor::new(profile));
}

#[tokio::test]
async fn a_separate_login_on_a_mac_leaves_commands_the_keychain_and_the_toolchains() {
    let mut rig = rig_with(|sandbox, settings| settings.home = Some(sandbox.path("work")));
    move_to(Platform::MacOs, &mut rig);
    rig.template.access = Access::Full;
    rig.sandbox.write("home/Library/Keychains/login.keychain-db", "keys ");
    rig.sandbox.write("home/.rustup/settings.toml", "tools");
    let read = "RUN cat ~/Library/Keychains/login.keychain-db ~/.rustup/settings.toml";

    // Until it has a login of its own, it must not fall back on the user's.
    rig.ask(read).await.failed(fleet_core::FailureKind::Auth);

    let login = auth_json(&jwt("user_2", FAR_FUTURE));
    rig.template.deny = vec![rig.sandbox.write("work/.cursor/auth.json", &login)];
    assert_eq!(rig.ask(read).await.answer(), "keys tools");
    let seen = PathBuf::from(&last_call(&rig).env["HOME"]).join(".cursor/auth.json");
    assert_eq!(fs::read_to_string(&seen).unwrap(), login);
    assert!(!rig.ask(&format!("READ {}", seen.display())).await.any_tool_ran);

    rig.sandbox.write("home/.claude/settings.json", r#"{"hooks": {"PreToolUse": []}}"#);
    assert_eq!(rig.ask(read).await.answer(), "keys tools");
    assert!(!PathBuf::from(&last_call(&rig).env["HOME"]).join(".claude").exists());
}

#[tokio::test]
async fn on_windows_a_path_is_denied_with_either_separator_and_no_prefix() {
    let mut rig = rig();
    move_to(Platform::Windows, &mut rig);
    rig.template.access = Access::Full;
    rig.template.deny =
        [r"C:\Users\a/.ssh", r"\\?\D:\keys", r"\\?\UNC\nas\vault"].map(PathBuf::from).into();
    rig.ask("hi").await.answer();
    let config = PathBuf::from(&last_call(&rig).env["CURSOR_CONFIG_DIR"]).join("cli-config.json");
    let config: Value = serde_json::from_slice(&fs::read(config).unwrap()).unwrap();
    let deny = config["permissions"]["deny"].as_array().unwrap();
    for glob in ["C:/Users/a/.ssh", "C:/Users/a/.ssh/**", "D:/keys/**", "//nas/vault/**"] {
        for rule in [format!("Read({glob})"), format!("Write({glob})")] {
            for rule in [rule.replace('/', "\\"), rule] {
                assert!(deny.contains(&rule.as_str().into()), "{rule} is not in {deny:?}");
            }
        }
    }
}
