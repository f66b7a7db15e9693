//! Help, completions and man pages.

use fleet_tests::Sandbox;

use crate::support::assert_has;

fn commands(sandbox: &Sandbox) -> Vec<String> {
    let help = sandbox.fleet(&["--help"]).ok().stdout;
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> =
        names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect();
    assert!(names.len() >= 18, "{names:?}");
    names
}

#[test]
fn every_command_has_examples_a_man_page_and_a_place_in_the_manual() {
    let sandbox = Sandbox::default();
    let manual = include_str!("../../../docs/cli.md");
    sandbox.fleet(&["completions", "--man", "man"]).ok();
    assert_has(&sandbox.read("project/man/fleet.1"), &[".TH fleet 1"]);
    for name in commands(&sandbox) {
        let help = sandbox.fleet(&[&name, "--help"]).ok().stdout;
        let examples = help.split("Examples:").nth(1).unwrap_or_else(|| panic!("{name} has none"));
        assert_has(examples, &[&format!("fleet {name}")]);
        assert_has(
            &sandbox.read(format!("project/man/fleet-{name}.1")),
            &[".SH OPTIONS", ".SH EXAMPLES"],
        );
        assert_has(manual, &[&format!("`{name}")]);
    }
}

/// `INSTA_UPDATE=always cargo test --test steering` rewrites the snapshots.
#[test]
fn every_help_page_is_as_it_was() {
    let sandbox = Sandbox::default();
    let pin = |name: &str, args: &[&str]| {
        let help = sandbox.fleet(args).ok().stdout;
        // An editor would strip the spaces that clap leaves on blank lines.
        let page = Vec::from_iter(help.lines().map(str::trim_end)).join("\n");
        insta::assert_snapshot!(name, page);
    };
    pin("fleet", &["--help"]);
    for name in commands(&sandbox) {
        pin(&name, &[&name, "--help"]);
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::default();
    sandbox.write("project/fleet.bash", sandbox.fleet(&["completions", "bash"]).ok().stdout);
    let script = r#". ./fleet.bash
        COMP_WORDS=(fleet pr) COMP_CWORD=1; _fleet fleet pr fleet; echo "${COMPREPLY[@]}"
        COMP_WORDS=(fleet logs --fo) COMP_CWORD=2; _fleet fleet --fo logs; echo "${COMPREPLY[@]}""#;
    let ran = sandbox.start(sandbox.command("bash").args(["-c", script])).finish().ok();
    assert_eq!(ran.stdout, "prune\n--follow\n");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert_has(&sandbox.fleet(&["completions", shell]).ok().stdout, &["older-than"]);
    }
}
