//! What a confined launch can and cannot do.

use std::{fs, net::TcpListener, os::unix::fs::symlink};

use fleet_process::confine::{self, Tenancy};
use fleet_tests::Sandbox;

use crate::support::{cells, stdout};

#[test]
fn a_command_changes_only_what_is_writable() {
    for cell in cells() {
        cell.sandbox.write("home/old", "as it was");
        let script = "echo new >a; mkdir b; mv a b/a; ln -s ../home out
            echo x >~/new; echo x >out/linked; : >~/old; rm ~/old; mv ~/old .; cat ~/old";
        assert_eq!(cell.run(script), "as it was");
        assert_eq!(cell.sandbox.read("project/b/a"), "new\n");
        assert_eq!(fs::read_dir(cell.sandbox.path("home")).unwrap().count(), 1);
    }
}

#[test]
fn hidden_files_stay_unread_by_any_name() {
    for mut cell in cells() {
        let key = cell.sandbox.write("home/.keys/id", "moonlight");
        cell.sandbox.write("home/.tool/settings", "daylight");
        let login = cell.sandbox.write("home/.tool/my login", "moonlight");
        symlink(&key, cell.sandbox.path("home/link")).unwrap();
        cell.policy.hidden = vec![cell.sandbox.path("home/.keys"), login];
        let script = "ln ~/.keys/id hard; cat hard ~/link ~/.keys/id ~/.tool/*";
        assert_eq!(cell.run(script), "daylight");
    }
}

#[test]
fn exceptions_inside_a_writable_folder_hold_or_are_refused() {
    for mut cell in cells() {
        let at = |name| cell.sandbox.project().join(name);
        cell.sandbox.write("project/.git/config", "as it was");
        cell.sandbox.write("project/shared/settings", "as it was");
        symlink("shared", at(".claude")).unwrap();
        cell.policy.read_only = vec![at(".git"), at(".claude"), at(".mcp.json")];
        cell.policy.hidden = vec![cell.sandbox.write("project/login", "moonlight")];
        if cell.confiner.shortfall().is_some() {
            let refusal =
                cell.confiner.confine(&cell.bash(":"), &cell.policy).err().unwrap().to_string();
            assert!(refusal.contains("Landlock alone cannot protect"), "{refusal}");
            continue;
        }
        let share = || Tenancy::begin(&cell.sandbox.path("tmp/job"), &cell.policy).unwrap();
        let (first, second) = (share(), share());
        let script = "echo x >.git/config; mv .git old; echo x >.claude/settings; rm .claude
            rm -r .mcp.json; echo x >.mcp.json; echo x >new; cat login .git/config .claude/* new";
        assert_eq!(cell.run(script), "as it wasas it wasx\n");
        drop(first);
        assert!(cell.sandbox.path("tmp/job").exists());
        drop(second);
        assert!(!at(".mcp.json").exists() && !cell.sandbox.path("tmp/job").exists());
    }
}

#[test]
fn a_server_outside_is_reached_only_with_the_network() {
    for mut cell in cells() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let script = format!("(: >/dev/tcp/127.0.0.1/{port}) && echo reached || echo refused");
        assert_eq!(cell.run(&script), "refused\n");
        cell.policy.network = true;
        assert_eq!(cell.run(&script), "reached\n");
    }
}

#[test]
fn secret_variables_are_dropped_unless_kept() {
    for mut cell in cells() {
        cell.sandbox.set("A_TOKEN", "a").set("B_URL", "db://me:b@127.0.0.1").set("C", "c");
        cell.sandbox.set("D_TOKEN", "d").set("E", "e");
        (cell.policy.dropped, cell.policy.kept) = (vec!["C".into()], vec!["D_TOKEN".into()]);
        cell.policy.env.insert("F".into(), "f".into());
        assert_eq!(cell.run("echo $A_TOKEN$B_URL$C$D_TOKEN$E$F"), "def\n");
    }
}

#[test]
fn a_protected_folder_is_all_that_a_program_loses() {
    for mut cell in cells() {
        cell.sandbox.set("A_TOKEN", "key");
        let launch = cell.bash("touch a ../project/b ~/c; echo $A_TOKEN");
        let protected = cell.confiner.protect(&launch, &cell.sandbox.project());
        assert_eq!(protected.is_err(), cell.confiner.shortfall().is_some());
        let Ok(protected) = protected else { continue };
        assert_eq!(stdout(&protected), "key\n");
        assert_eq!(fs::read_dir(cell.sandbox.project()).unwrap().count(), 0);
        assert!(cell.sandbox.path("home/c").exists());
    }
}

#[test]
fn the_probe_fails_without_a_helper_that_confines() {
    let sandbox = Sandbox::default();
    let mut host = sandbox.host();
    assert!(confine::probe(&host).unwrap_err().to_string().contains("confine::init"));
    host.confiner = Some(sandbox.path("bin/missing"));
    assert!(confine::probe(&host).is_err());
    host.confiner = Some(sandbox.write("bin/lax", "#!/bin/sh\nshift 2; exec \"$@\"\n"));
    assert!(sandbox.command("chmod").args(["+x", "../bin/lax"]).status().unwrap().success());
    assert!(confine::probe(&host).is_err());
}

#[test]
fn git_works_without_a_setting_that_held_a_password() {
    for mut cell in cells() {
        cell.sandbox.set("GIT_CONFIG_COUNT", "1").set("GIT_CONFIG_VALUE_0", "http://127.0.0.1/");
        cell.sandbox.set("GIT_CONFIG_KEY_0", "url.http://me:moonlight@127.0.0.1/.insteadOf");
        assert_eq!(
            cell.run("git config --get-regexp 'url|fleet'"),
            "fleet.withheld http://127.0.0.1/\n"
        );
    }
}

#[test]
fn a_temporary_folder_that_was_left_behind_is_emptied() {
    let sandbox = Sandbox::default();
    let (temp, left) = (sandbox.path("tmp/job"), sandbox.write("tmp/job/left", ""));
    let _first = Tenancy::begin(&temp, &Default::default()).unwrap();
    assert!(temp.exists() && !left.exists());
    let in_use = sandbox.write("tmp/job/in-use", "");
    drop(Tenancy::begin(&temp, &Default::default()).unwrap());
    assert!(in_use.exists());
}
