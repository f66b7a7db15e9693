//! The `fleet` binary over the real Claude Code and Codex.

use fleet_tests::{
    cli::Ran,
    lab::Lab,
    model::{Account, Fault},
};
use serde_json::json;

const VENDORS: [&str; 2] = ["claude", "codex"];

/// A lab whose config has the accounts `claude` and `codex`.
fn lab() -> Lab {
    let lab = Lab::enter();
    let tables = [("claude", lab.claude("claude-plan")), ("codex", lab.codex("codex-plan"))];
    lab.sandbox.config(&String::from_iter(tables.map(|(vendor, settings)| {
        let env = settings.env.iter().map(|(name, value)| format!("env.{name} = {value:?}\n"));
        format!(
            "[accounts.{vendor}]\nhome = {:?}\n{}",
            settings.home.unwrap(),
            String::from_iter(env)
        )
    })));
    lab
}

#[track_caller]
fn ask(lab: &Lab, line: &str, script: &str) -> Ran {
    let script = script.replace("$PROJECT", lab.sandbox.project().to_str().unwrap());
    lab.sandbox.fleet(&Vec::from_iter(line.split(' ').chain(["--json", &script])))
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_job_is_run_and_resumed_without_an_ambient_key() {
    let mut lab = lab();
    for key in ["ANTHROPIC_API_KEY", "CODEX_API_KEY", "OPENAI_API_KEY"] {
        lab.sandbox.set(key, "sk-ant-api03-ambient");
    }
    for vendor in VENDORS {
        let first = ask(&lab, &format!("run --prefer {vendor}"), "SAY marmalade").ok().json();
        assert_eq!((&first["text"], &first["vendor"]), (&json!("marmalade"), &json!(vendor)));
        let second = ask(&lab, "resume --last", "RECALL").ok().json();
        assert!(second["text"].as_str().unwrap().contains("marmalade"), "{second}");
        assert_eq!(second["conversation"], first["conversation"]);
    }
    let sent = format!("{:?}", lab.model.requests());
    assert!(sent.contains("claude-plan") && sent.contains("codex-plan"));
    assert!(!sent.contains("api03-ambient"));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn each_access_level_allows_what_it_says() {
    for vendor in VENDORS {
        let lab = lab();
        let run = |access: &str, script: &str| {
            ask(&lab, &format!("run --prefer {vendor} --access {access}"), script).json()
        };
        let (inside, outside) = (lab.sandbox.path("project/a.txt"), lab.sandbox.path("home/b.txt"));
        let escape = format!("RUN touch {}", outside.display());
        let refused = run("read", "WRITE $PROJECT/a.txt");
        assert_eq!(refused["error"]["kind"], "blocked", "{refused}");
        assert!(!inside.exists());
        assert_eq!(run("edit", "WRITE $PROJECT/a.txt")["status"], "ok");
        run("edit", &escape);
        assert!(inside.exists() && !outside.exists());
        assert_eq!(run("full", &escape)["status"], "ok");
        assert!(outside.exists());
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_usage_limit_on_one_fails_over_to_the_other() {
    for [spent, other] in [VENDORS, ["codex", "claude"]] {
        let lab = lab();
        let account = Account { fault: Some(Fault::Limit), ..Account::default() };
        lab.model.set(&format!("{spent}-plan"), account);
        let moved = ask(&lab, &format!("run --prefer {spent},{other}"), "SAY hi").ok().json();
        assert_eq!(
            moved["attempts"],
            json!([{"account": spent, "error": "quota"}, {"account": other, "error": null}])
        );
        let waiting = ask(&lab, &format!("run --prefer {spent}"), "SAY hi").exits(75).json();
        let reset = jiff::Timestamp::from_second(account.resets_at).unwrap();
        assert_eq!(waiting["error"]["retry_at"], json!(reset));
    }
}
