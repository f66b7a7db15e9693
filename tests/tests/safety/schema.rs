//! Structured answers.

use std::net::TcpListener;

use serde_json::json;

use crate::site::{Checks, Site};

fn site() -> Site {
    let site = Site::bare();
    let schema = json!({"type": "object", "required": ["n"], "additionalProperties": false,
        "properties": {"n": {"$ref": "#/$defs/count"}}, "$defs": {"count": {"type": "integer"}}});
    site.write("project/s.json", schema.to_string());
    site
}

#[test]
fn every_vendor_gives_data_and_only_those_with_no_feature_are_asked_in_the_prompt() {
    let site = site();
    let plain = json!({"type": "object", "required": ["n"], "additionalProperties": false,
        "properties": {"n": {"type": "integer"}}});
    site.write("project/s.json", plain.to_string());
    for vendor in ["one", "cursor", "claude", "codex"] {
        let outcome = site.job(&format!("{vendor} --schema s.json"), r#"SAY {"n": 3}"#).ok();
        assert_eq!(outcome["data"], json!({"n": 3}), "{vendor}");
        let heard = site.resume(&outcome, "", "RECALL").ok();
        assert_eq!(heard.get_str("text").contains("integer"), vendor == "cursor", "{heard}");
    }
    assert!(site.agent_runs()[0].get_str("prompt").contains("integer"));
}

#[test]
fn only_json_that_ends_the_message_counts() {
    let site = site();
    let answer = |text: &str| {
        let file = site.write("answer", text);
        site.job("one --schema s.json", &format!("RUN cat {}", file.display()))
    };
    for text in [r#"Here: ```json {"n": 3} ```"#, r#"Like ```{"n": 1}```, so [I say]: {"n": 3}"#] {
        assert_eq!(answer(text).ok()["data"], json!({"n": 3}), "{text}");
    }
    for text in [r#"Not {"n": 1}. See the log"#, r#"```{"n": 1}``` is wrong"#, r#"[{"n": 1}"#] {
        answer(text).fails("schema", "does not end with JSON");
    }
}

#[test]
fn one_repair_is_asked_for() {
    let site = site();
    let second_time =
        r#"RUN test -e tried && echo '{"n": 1}' || { touch tried; echo '{"n": "x"}'; }"#;
    assert_eq!(site.job("one --schema s.json", second_time).ok().notes("at /n")["data"]["n"], 1);
    let hopeless = site.job("one --schema s.json", "SAY no").fails("schema", "not JSON");
    assert_eq!((&hopeless["data"], site.agent_runs().len()), (&json!(null), 4));
}

#[test]
fn the_repair_is_in_the_same_conversation_and_is_paid_for() {
    let site = site();
    let outcome = site.job("claude --schema s.json", r#"SAY {"n": "x"}"#).fails("schema", "");
    assert_eq!((&outcome["usage"]["output"], &outcome["data"]), (&json!(40), &json!(null)));
    let resumed = format!("--resume={}", outcome.get_str("conversation"));
    assert_eq!(site.claude.starts().iter().filter(|args| args.contains(&resumed)).count(), 1);
}

#[test]
fn a_repair_that_meets_a_limit_moves_with_the_answer_so_far() {
    let site = site();
    let script = r#"RUN test -e ~/one.limit && echo '{"n": 1}' || { touch ~/one.limit; printf 'dra%s' ft; }"#;
    let outcome = site.job("one,two --schema s.json", script).ok();
    assert_eq!(
        (&outcome["attempts"][0]["error"], &outcome["data"]["n"]),
        (&json!("quota"), &json!(1))
    );
    assert!(site.agent_runs()[2].get_str("prompt").contains("Agent: draft"));
}

#[test]
fn a_reference_reads_no_file_and_no_url() {
    let site = site();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/s.json", server.local_addr().unwrap());
    let file = format!("file://{}", site.path("project/s.json").display());
    for target in [&url, &file, "s.json"] {
        site.write("project/outer.json", json!({"$ref": target}).to_string());
        site.refuses("--prefer one --schema outer.json", "$ref");
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn a_bad_schema_is_refused() {
    let site = site();
    site.write("project/broken.json", "{");
    site.write("project/wrong.json", r#"{"type": "thing"}"#);
    site.refuses("--prefer one --schema broken.json", "not JSON");
    site.refuses("--prefer one --schema wrong.json", "cannot be used");
    site.refuses("--prefer one --schema absent.json", "absent.json");
}
