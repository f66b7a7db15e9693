//! The providers that need only a key, and other sources of quota. Every host is a loopback mock.

use std::sync::{Arc, Mutex};

use fleet_tests::{Sandbox, built, eventually, http::Server};
use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "made-up-key-0001";

/// A provider's host, which gives every request the same answer.
struct Host {
    server: Server,
    answer: Arc<Mutex<(u16, Value)>>,
}

impl Host {
    fn new(reply: Value) -> Self {
        let answer = Arc::new(Mutex::new((200, reply)));
        let shared = Arc::clone(&answer);
        let server = Server::start(move |_, responder| {
            let (status, reply) = shared.lock().unwrap().clone();
            responder.json(status, &[], &reply);
        });
        Self { server, answer }
    }

    fn answers(&self, status: u16, reply: Value) {
        *self.answer.lock().unwrap() = (status, reply);
    }
}

/// A machine with an account at `vendor` on `url`. Its Claude Code notes its variables in `~/env`.
fn machine(vendor: &str, url: &str, more: &str) -> Sandbox {
    let mut sandbox = Sandbox::default();
    sandbox.set(&format!("{}_API_KEY", vendor.to_uppercase()), KEY);
    let claude = format!("env > ~/env; exec {} \"$@\"", built("stand-in-claude").display());
    program(&sandbox, "bin/claude", &claude);
    sandbox.config(&format!("[accounts.{vendor}]\napi_url = '{url}'\n{more}"));
    sandbox
}

fn opencode(variable: &str, host: &Host, model: &str) -> Sandbox {
    let mut sandbox = Sandbox::default();
    sandbox.set(variable, KEY).install("opencode", built("stand-in-acp"));
    let url = host.server.url();
    sandbox.config(&format!(
        "[accounts.opencode]\napi_key_env = '{variable}'\nquota_url = '{url}'\nmodel = '{model}'\n{}",
        agent("spare")
    ));
    sandbox
}

fn quota(sandbox: &Sandbox) -> Value {
    sandbox.fleet(&["quota", "--refresh", "--json"]).ok().json()[0].take()
}

/// A reading's windows, as in `5h:40 7d:12`.
fn windows(quota: &Value) -> String {
    let windows = quota["windows"].as_array().unwrap().iter();
    let shown = windows
        .map(|it| format!("{}:{:.0}", text(&it["label"]), it["used_percent"].as_f64().unwrap()));
    Vec::from_iter(shown).join(" ")
}

fn glm_plan(used: u32) -> Value {
    json!({"code": 200, "success": true, "data": {"limits": [
        {"type": "TIME_LIMIT", "unit": 5, "number": 1, "percentage": 100},
        {"type": "CREDIT_LIMIT", "unit": 6, "number": 1, "percentage": 12},
        {"type": "TOKENS_LIMIT", "unit": 3, "number": 5, "percentage": used, "usage": 800,
            "nextResetTime": in_hours(2).as_millisecond()},
    ]}})
}

#[test]
fn each_plan_is_read_with_its_key_and_runs_a_job() {
    let (reset, start) = (in_hours(2), in_hours(2).as_millisecond() - 5 * 3_600_000);
    let minimax = json!({"base_resp": {"status_code": 0}, "model_remains": [
        {"model_name": "video", "current_interval_remaining_percent": 0},
        {"model_name": "general", "current_interval_remaining_percent": "60",
            "current_weekly_remaining_percent": 88, "start_time": start, "end_time": start + 5 * 3_600_000},
    ]});
    let kimi = json!({"usage": {"limit": "200", "used": "24"}, "limits": [{
        "window": {"duration": 300, "timeUnit": "TIME_UNIT_MINUTE"},
        "detail": {"limit": "50", "remaining": "30", "resetTime": reset},
    }]});
    let kimi_shares = json!({"usage": {"limit": "100", "used": "12"}, "usages": {
        "limit_5h": {"used_ratio": 0.4, "reset_time": reset}, "limit_7d": {"used_ratio": 0},
    }});
    let plans = [
        ("glm", glm_plan(40), "/api/monitor/usage/quota/limit", "/api/anthropic"),
        ("minimax", minimax, "/v1/token_plan/remains", "/anthropic"),
        ("kimi", kimi, "/coding/v1/usages", "/coding"),
        ("kimi", kimi_shares, "/coding/v1/usages", "/coding"),
    ];
    for (vendor, reply, quota_path, api_path) in plans {
        let host = Host::new(reply);
        let sandbox = machine(vendor, &host.server.url(), "");
        let quota = quota(&sandbox);
        assert_eq!(
            (&*windows(&quota), text(&quota["billing"])),
            ("5h:40 7d:12", "plan"),
            "{quota}"
        );
        assert!(quota["windows"][0]["resets_at"].is_string(), "{quota}");
        let request = &host.server.requests()[0];
        assert_eq!(
            (&*request.path, request.header("authorization")),
            (quota_path, &*format!("Bearer {KEY}"))
        );

        let outcome = ask(&sandbox, "run", "SAY hi").ok().json();
        assert_fields(&outcome, &json!({"text": "hi", "vendor": vendor}));
        let base = format!("ANTHROPIC_BASE_URL={}{api_path}", host.server.url());
        assert!(sandbox.read("home/env").lines().any(|line| line == base));
    }
}

#[test]
fn a_full_plan_sends_the_job_elsewhere() {
    let host = Host::new(glm_plan(100));
    let sandbox = machine("glm", &host.server.url(), &agent("spare"));
    assert_eq!(attempts(&ask(&sandbox, "run --prefer glm,spare", "hi").ok().json()), "spare:ok");
}

#[test]
fn a_key_is_metered_until_it_shows_a_plan() {
    let host = Host::new(Value::Null);
    let sandbox =
        machine("glm", &host.server.url(), &format!("quota_interval = '0'\n{}", agent("spare")));
    let is_metered = || {
        let quota = quota(&sandbox);
        let route = sandbox.fleet(&["route", "--json"]).ok().json();
        let is_passed_over = text(&route["candidates"][0]["reason"]).contains("it is metered");
        assert_eq!(is_passed_over, quota["billing"] == "metered", "{quota} {route}");
        is_passed_over
    };
    host.answers(500, json!({}));
    assert_eq!(routed(&sandbox, ""), "spare");
    assert!(is_metered());
    host.answers(200, glm_plan(1));
    eventually("a reading that is due shows the plan", || routed(&sandbox, "") == "glm");
    host.answers(500, json!({}));
    assert!(!is_metered(), "a failed reading ends no plan");
    host.answers(200, json!({"success": false, "code": 500, "msg": "当前用户不存在coding plan"}));
    assert!(is_metered());
}

#[test]
fn a_balance_is_metered_and_an_empty_one_starts_no_job() {
    let balance = |is_available: bool, amount: &str| {
        json!({"is_available": is_available, "balance_infos": [
            {"currency": "USD", "total_balance": "0.00"}, {"currency": "CNY", "total_balance": amount},
        ]})
    };
    let host = Host::new(balance(true, "12.5"));
    let sandbox = machine("deepseek", &host.server.url(), &agent("spare"));
    assert_fields(&quota(&sandbox), &json!({"state": "ok", "billing": "metered"}));
    assert!(sandbox.fleet(&["quota"]).ok().stdout.contains("balance: 12.50 CNY"));
    assert_eq!(routed(&sandbox, ""), "spare");
    assert_eq!(routed(&sandbox, "--prefer deepseek"), "deepseek");

    host.answers(200, balance(false, "0.00"));
    assert_eq!(quota(&sandbox)["state"], "exhausted");
    assert_eq!(routed(&sandbox, "--prefer deepseek,spare"), "spare");
    host.answers(200, balance(true, "5"));
    assert_eq!(quota(&sandbox)["state"], "ok");
    assert_eq!(routed(&sandbox, "--prefer deepseek,spare"), "deepseek");
}

#[test]
fn a_reply_that_is_an_error_or_is_not_whole_is_no_reading() {
    let mut partial = glm_plan(1);
    partial["data"]["limits"][1]["percentage"].take();
    let replies = [
        ("glm", json!({"success": false, "code": 1001, "msg": "no"}), "refused the key"),
        (
            "glm",
            json!({"success": false, "code": 500, "msg": format!("cannot look {KEY} up")}),
            "cannot look",
        ),
        ("glm", json!({"success": true, "data": {"limits": []}}), "known form"),
        ("glm", partial, "known form"),
        ("minimax", json!({"base_resp": {"status_code": 1004}}), "refused the key"),
        ("kimi", json!({"usage": {"limit": "0", "used": "NaN"}}), "known form"),
        ("deepseek", json!([]), "known form"),
    ];
    for (vendor, reply, reason) in replies {
        let host = Host::new(reply);
        let quota = quota(&machine(vendor, &host.server.url(), ""));
        assert_fields(&quota, &json!({"state": "unknown", "windows": []}));
        assert_has(&quota["reason"], reason);
        assert!(!quota.to_string().contains(KEY), "{quota}");
    }
}

#[test]
fn a_key_follows_no_redirect_and_goes_to_no_other_host() {
    let elsewhere = Host::new(glm_plan(1));
    let location = [("location", elsewhere.server.url())];
    let host = Server::start(move |_, responder| responder.json(307, &location, &json!({})));
    let sandbox = machine("glm", &host.url(), "");
    assert_has(&quota(&sandbox)["reason"], "HTTP 307");
    assert_eq!(elsewhere.server.requests().len(), 0);

    // `jobs` only loads the config, and asks nobody anything.
    let settings = [
        "api_url = 'https://localhost'".to_owned(),
        "quota_url = 'https://127.0.0.1'".to_owned(),
        format!("api_url = '{}/v1'", host.url()),
        format!("env.ANTHROPIC_BASE_URL = '{}'", host.url()),
        "env.CLAUDE_CODE_OAUTH_TOKEN = 'made-up'".to_owned(),
    ];
    for setting in settings {
        sandbox.config(&format!("[accounts.glm]\n{setting}"));
        sandbox.fleet(&["jobs"]).exits(2).says("config.toml:2");
    }
}

#[test]
fn nothing_of_the_users_claude_goes_to_a_provider() {
    let host = Host::new(glm_plan(1));
    let printer =
        "[accounts.printer]\nvendor = 'command'\ncommand = ['sh', '-c', 'echo \"[$GLM_API_KEY]\"']";
    let mut sandbox = machine("glm", &host.server.url(), printer);
    for name in [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_MODEL",
    ] {
        sandbox.set(name, "users-own-0001");
    }
    sandbox.set("CLAUDE_CONFIG_DIR", sandbox.path("home/.claude").to_string_lossy());
    ask(&sandbox, "run --prefer glm", "SAY hi").ok();
    let env = sandbox.read("home/env");
    // That one only tells a nested fleet what the user's variables were.
    let env = Vec::from_iter(env.lines().filter(|line| !line.starts_with("FLEET_USER_ENV=")));
    assert!(
        !env.iter().any(|line| line.contains("users-own") || line.contains("/.claude")),
        "{env:#?}"
    );
    assert_eq!(
        Vec::from_iter(env.into_iter().filter(|line| line.contains(KEY))),
        [format!("ANTHROPIC_AUTH_TOKEN={KEY}")]
    );
    assert_eq!(ask(&sandbox, "run --prefer printer", "hi").ok().json()["text"], "[]");
}

#[test]
fn claude_code_does_not_start_without_the_providers_key_or_beside_another() {
    let host = Host::new(glm_plan(1));
    for (key, reason) in
        [("", "not set"), (" ", "is empty"), ("sk-ant-oat01-made-up", "Anthropic's")]
    {
        let mut sandbox = machine("glm", &host.server.url(), "");
        sandbox.set("GLM_API_KEY", key);
        assert_has(&ask(&sandbox, "run", "hi").exits(69).json()["error"]["message"], reason);
        assert!(!sandbox.path("home/env").exists() && host.server.requests().is_empty());
    }
    let files = [
        (".credentials.json", json!({"claudeAiOauth": {}})),
        (".claude.json", json!({"primaryApiKey": "made-up"})),
        ("settings.json", json!({"env": {"ANTHROPIC_BASE_URL": host.server.url()}})),
    ];
    for (name, content) in files {
        let sandbox = machine("glm", &host.server.url(), "home = '~/.claude'");
        sandbox.write(format!("home/.claude/{name}"), content.to_string());
        assert_has(&ask(&sandbox, "run", "hi").exits(69).json()["error"]["message"], name);
        assert!(!sandbox.path("home/env").exists());
    }
}

#[test]
fn login_adds_a_key_only_if_its_provider_takes_it() {
    let host = Host::new(Value::Null);
    let url = host.server.url();
    let sandbox = machine("glm", &url, "");
    sandbox.config("# Mine.\n");
    let login = ["login", "glm", "--api-url", &url];
    host.answers(401, json!({}));
    sandbox.fleet(&login).exits(69).says("refused the key");
    assert_eq!(sandbox.read(CONFIG), "# Mine.\n");
    host.answers(200, glm_plan(40));
    sandbox.fleet(&login).ok();
    assert!(sandbox.read(CONFIG).contains(&url) && !sandbox.read(CONFIG).contains(KEY));
    sandbox.fleet(&login).exits(2).says("--api-key-env");
}

#[test]
fn a_recipe_from_the_first_release_works_as_it_did() {
    let host = Host::new(glm_plan(100));
    let url = host.server.url();
    let sandbox = machine("glm", &url, "");
    sandbox.config(&format!(
        "[accounts.glm]\nvendor = 'claude'\nhome = '~/.claude-glm'\napi_key_env = 'GLM_API_KEY'\n\
         billing = 'plan'\nmodel = 'haiku'\nslots = 2\n\
         env = {{ ANTHROPIC_BASE_URL = '{url}/api/anthropic', TZ = 'Asia/Shanghai' }}"
    ));
    for line in ["run", "run --prefer glm", "run --prefer claude"] {
        assert_fields(
            &ask(&sandbox, line, "SAY hi").ok().json(),
            &json!({"account": "glm", "vendor": "claude"}),
        );
    }
    assert!(sandbox.read("home/env").contains(&format!("ANTHROPIC_AUTH_TOKEN={KEY}")));
    assert_eq!(host.server.requests().len(), 0);
}

#[test]
fn opencode_go_is_a_plan_for_its_own_models_alone() {
    let host = Host::new(json!({"usage": {
        "rolling": {"percent": 40, "resetsAt": in_hours(2)}, "weekly": {"percent": 12}, "monthly": {"percent": 3},
    }}));
    let sandbox = opencode("OPENCODE_API_KEY", &host, "opencode-go/m");
    assert_eq!(windows(&quota(&sandbox)), "5h:40 7d:12 30d:3");
    assert_eq!(host.server.requests()[0].path, "/zen/go/v1/usage");
    assert_eq!(routed(&sandbox, ""), "opencode");
    assert_eq!(routed(&sandbox, "--model opencode/dear"), "spare");
    assert_eq!(quota(&opencode("OPENCODE_API_KEY", &host, "opencode/dear"))["billing"], "metered");

    host.answers(403, json!({"error": "region blocked"}));
    assert_eq!(quota(&sandbox)["billing"], "plan");
    host.answers(403, json!({"error": {"type": "EntitlementError"}}));
    assert_fields(&quota(&sandbox), &json!({"billing": "metered", "windows": []}));
    assert_eq!(routed(&sandbox, ""), "spare");
}

#[test]
fn an_openrouter_key_is_money_with_perhaps_a_limit() {
    let host = Host::new(
        json!({"data": {"limit": 20, "limit_remaining": 0, "limit_reset": "weekly", "usage": 90}}),
    );
    let sandbox = opencode("OPENROUTER_API_KEY", &host, "openrouter/m");
    let capped = quota(&sandbox);
    assert_fields(
        &capped,
        &json!({"billing": "metered", "on_demand": {"used_usd": 20.0, "limit_usd": 20.0}}),
    );
    let reset: jiff::Timestamp = text(&capped["windows"][0]["resets_at"]).parse().unwrap();
    assert_eq!(reset.strftime("%a %H:%M").to_string(), "Mon 00:00");
    assert_eq!(routed(&sandbox, "--prefer opencode,spare"), "spare");
    assert_eq!(routed(&sandbox, "--prefer opencode,spare --model other/m"), "opencode");

    host.answers(200, json!({"data": {"limit": null, "usage": 90}}));
    assert_fields(
        &quota(&sandbox),
        &json!({"windows": [], "on_demand": {"used_usd": 90.0, "limit_usd": null}}),
    );

    // The difference is too large for a number, and the store could not read back an infinity.
    let host = Host::new(json!({"data": {"limit": 1e308, "limit_remaining": -1e308}}));
    let absurd = quota(&opencode("OPENROUTER_API_KEY", &host, "openrouter/m"));
    assert!(absurd["on_demand"]["used_usd"].is_number(), "{absurd}");
}

#[test]
fn a_quota_command_may_be_codexbar() {
    let sandbox = Sandbox::default();
    sandbox.config(&gauged("main"));
    let reading = json!({"provider": "amp", "usage": {
        "primary": {"usedPercent": 28, "windowMinutes": 300, "resetsAt": in_hours(2)},
        "secondary": {"usedPercent": 59, "windowMinutes": 10080},
        "tertiary": {"usedPercent": 130, "windowMinutes": 10080},
    }});
    for output in [reading.clone(), json!([reading])] {
        reads(&sandbox, "main", &output);
        assert_eq!(windows(&quota(&sandbox)), "5h:28 7d:59 tertiary:100");
    }
    let failures = [
        (json!([reading, reading]), "2 readings"),
        (json!([{"provider": "amp", "error": {"message": "No cookie"}}]), "No cookie"),
        (json!({"usage": {"primary": null}}), "no `windows`"),
    ];
    for (output, reason) in failures {
        reads(&sandbox, "main", &output);
        assert_has(&quota(&sandbox)["reason"], reason);
    }
    let old = json!({"usage": {"primary": {"usedPercent": 1, "windowMinutes": 300}, "updatedAt": "2026-01-01T00:00:00Z"}});
    reads(&sandbox, "main", &old);
    assert_eq!(
        windows(&quota(&sandbox)),
        "5h:28 7d:59 tertiary:100",
        "an old reading makes no room"
    );
}

#[test]
fn doubt_about_a_plan_is_no_consent_to_another_accounts_bill() {
    let paid = format!("{}billing = 'metered'\n", agent("paid"));
    let is_paid_refused = |sandbox: &Sandbox| {
        let route = sandbox.fleet(&["route", "--json"]).json();
        let mut candidates = route["candidates"].as_array().unwrap().iter();
        let paid = candidates.find(|it| it["account"] == "paid").unwrap();
        text(&paid["reason"]).contains("it is metered")
    };
    let error = |words: &str| json!({"success": false, "code": 500, "msg": words});
    let replies = [
        (KEY, 500, json!({}), true),
        ("", 200, glm_plan(1), true),
        (KEY, 200, error("Coding plan usage service is busy"), true),
        (KEY, 200, error("当前用户不存在coding plan"), false),
    ];
    let host = Host::new(Value::Null);
    for (key, status, reply, is_refused) in replies {
        host.answers(status, reply.clone());
        let mut sandbox = machine("glm", &host.server.url(), &paid);
        sandbox.set("GLM_API_KEY", key);
        assert_eq!(is_paid_refused(&sandbox), is_refused, "{reply}");
    }

    host.answers(403, json!({}));
    let sandbox = opencode("OPENCODE_API_KEY", &host, "opencode-go/m");
    sandbox.config(
        &sandbox.read(CONFIG).replace("[accounts.spare]", "[accounts.paid]\nbilling = 'metered'"),
    );
    assert!(is_paid_refused(&sandbox));
}

#[test]
fn a_providers_usual_key_reaches_only_an_account_that_names_it() {
    let mut sandbox = Sandbox::default();
    for name in ["GLM_API_KEY", "MINIMAX_API_KEY", "KIMI_API_KEY", "DEEPSEEK_API_KEY"] {
        sandbox.set(name, KEY);
    }
    let lister = "[accounts.lister]\nvendor = 'command'\n\
        command = ['sh', '-c', 'echo keys $(env | grep -o \"^[A-Z]*_API_KEY\")']\n";
    for (setting, seen) in [("", "keys"), ("api_key_env = 'KIMI_API_KEY'", "keys KIMI_API_KEY")] {
        sandbox.config(&format!("{lister}{setting}"));
        assert_eq!(ask(&sandbox, "run", "hi").ok().json()["text"], seen);
    }
}

#[test]
fn spent_credit_needs_a_person_and_is_not_waited_for() {
    let balance = Host::new(json!({"is_available": false}));
    let limit = Host::new(json!({"data": {"limit": 20, "limit_remaining": 0}}));
    let machines = [
        ("deepseek", machine("deepseek", &balance.server.url(), "")),
        ("opencode", opencode("OPENROUTER_API_KEY", &limit, "openrouter/m")),
    ];
    for (name, sandbox) in machines {
        sandbox.write("jobs.txt", "SAY hi\n");
        let batch = ["batch", "../jobs.txt", "--prefer", name];
        sandbox.fleet(&batch).exits(69).says("add credit");
        let plan = sandbox.fleet(&[&batch[..], &["--plan", "--json"]].concat()).json();
        assert_eq!(plan["unplaced"], 1, "{plan}");
    }
}
