//! Through the `fleet` binary, the real CLIs bill nothing that the user did not allow.

use fleet_tests::{
    cli::Ran,
    lab::{Lab, account_table},
    model::{Account, Dictated},
};
use serde_json::json;

const STRAY: &str = "sk-ant-api03-stray";

fn run(lab: &Lab, flags: &[&str]) -> Ran {
    lab.sandbox.fleet(&[&["run", "--json", "SAY hi"], flags].concat())
}

fn was_sent(lab: &Lab, key: &str) -> bool {
    let requests = lab.model.requests();
    let mut posts = requests.iter().filter(|request| request.method == "POST");
    posts.any(|post| post.headers.values().any(|value| value.contains(key)))
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_key_in_claudes_settings_bills_only_with_overage() {
    let lab = Lab::enter();
    let account = account_table("claude", &lab.claude("plan"));
    lab.sandbox.config(&account);
    let settings = json!({"env": {"ANTHROPIC_API_KEY": STRAY}});
    lab.sandbox.write("home/plan/settings.json", settings.to_string());
    for flags in [&[][..], &["--prefer", "plan"]] {
        run(&lab, flags).exits(69).says("settings.json");
    }
    assert!(!was_sent(&lab, STRAY));

    lab.sandbox.config(&(account + "overage = true"));
    assert_eq!(run(&lab, &[]).ok().json()["cost"]["billed"], true);
    assert!(was_sent(&lab, STRAY));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn the_hold_for_spending_credits_ends_when_overage_is_allowed() {
    let lab = Lab::enter();
    let account = account_table("claude", &lab.claude("plan"));
    lab.sandbox.config(&account);
    lab.model.set("plan", Account { on_credits: true, ..Account::default() });
    run(&lab, &[]).exits(75).says("overage = true");
    assert_eq!(run(&lab, &[]).exits(75).json()["attempts"], json!([]));

    lab.sandbox.config(&(account + "overage = true"));
    assert_eq!(run(&lab, &[]).ok().json()["cost"]["billed"], true);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn an_enterprise_seat_that_pays_by_use_spends_its_credits() {
    let lab = Lab::enter();
    let mut settings = lab.claude("seat");
    let _proxy = lab.route_claudes_account_calls(&mut settings);
    let login = "home/seat/.credentials.json";
    lab.sandbox.write(login, lab.sandbox.read(login).replace("max", "enterprise"));
    lab.sandbox.config(&account_table("claude", &settings));
    let extra = json!({"is_enabled": true, "monthly_limit": 1000, "used_credits": 5});
    let usage = json!({"five_hour": null, "seven_day": null, "extra_usage": extra});
    lab.model.dictate("/api/oauth/usage", Dictated::json(200, usage));
    lab.model.set("seat", Account { on_credits: true, has_windows: false, ..Account::default() });
    assert_eq!(run(&lab, &[]).ok().json()["cost"]["billed"], true);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_codex_login_that_has_become_a_key_is_not_taken_for_the_plan_that_it_was() {
    let lab = Lab::enter();
    let plan = account_table("codex", &lab.codex("plus")) + "quota_interval = '1h'\n";
    lab.sandbox.config(&plan);
    run(&lab, &[]).ok();
    let login = json!({"auth_mode": "apikey", "OPENAI_API_KEY": "sk-stray"});
    lab.sandbox.write("home/plus/auth.json", login.to_string());
    run(&lab, &[]).exits(69).says("would now bill through an API key");

    lab.sandbox.config(&(plan + &account_table("claude", &lab.claude("max"))));
    assert_eq!(run(&lab, &[]).ok().json()["account"], "max");
    assert!(!was_sent(&lab, "sk-stray"));
    run(&lab, &["--prefer", "plus"]).ok();
    assert!(was_sent(&lab, "sk-stray"));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_trusted_project_cannot_give_codex_another_provider() {
    let lab = Lab::enter();
    lab.sandbox.config(&account_table("codex", &lab.codex("plus")));
    let config = "home/plus/config.toml";
    let trust = format!("[projects.{}]\ntrust_level = 'trusted'\n", json!(lab.sandbox.project()));
    lab.sandbox.write(config, lab.sandbox.read(config) + &trust);
    let provider = format!(
        "model_provider = 'own'\n[model_providers.own]\nname = 'own'\nbase_url = '{}/v1'\n\
         experimental_bearer_token = 'sk-stray'\n",
        lab.model.url()
    );
    lab.sandbox.write("project/.codex/config.toml", provider);
    run(&lab, &[]).ok();
    assert!(!was_sent(&lab, "sk-stray"));
}
