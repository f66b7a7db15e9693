//! Values keep their spelling, from a job file to a prompt and from an answer to an output.

use fleet::JobFile;
use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with},
};
use serde_json::json;

use crate::files::{prompts, read, template};

const LONG: &str = "123456789012345678901";

#[test]
fn a_template_and_an_id_get_values_as_they_were_typed() {
    let beyond_any_integer = LONG.repeat(3);
    for typed in ["3.10", "true", "false", LONG, &beyond_any_integer, "1e3", "-0", "2.0", "7"] {
        let files = [
            format!(r#"{{"id": {typed}, "v": {typed}}}"#),
            format!("- id: {typed}\n  v: {typed}"),
            format!("id,v\n{typed},{typed}"),
        ];
        for file in files {
            let job = read(&template("{{ v }} {{ 'v' ~ v }}"), &file).unwrap().remove(0);
            assert_eq!((job.id.unwrap(), job.prompt), (typed.into(), format!("{typed} v{typed}")));
        }
    }
    let ids = format!(r#"[{{"id": {LONG}1, "prompt": "a"}}, {{"id": {LONG}2, "prompt": "a"}}]"#);
    let jobs = read(&JobFile::default(), ids).unwrap();
    assert_ne!(jobs[0].id, jobs[1].id);
}

#[test]
fn a_template_still_computes_with_values() {
    let job = r#"{"price": 2.50, "off": false, "on": true, "zero": 0.00, "n": 2,
        "versions": [3.1, 3.10], "meta": {"v": 1.20, "none": null, "s": "x"}}"#;
    let cases = [
        ("{{ price * n }} at {{ price }}", "5.0 at 2.50"),
        ("{% if price < 10 %}only {{ price }}{% endif %}", "only 2.50"),
        ("{% if off or zero %}yes{% else %}{{ off }} {{ zero }}{% endif %}", "false 0.00"),
        ("{% if on == true %}{{ on }}{% endif %}", "true"),
        ("{{ price + 1 }} {{ versions | join('/') }}", "3.5 3.1/3.10"),
        ("{% for v in versions %}{{ v | replace('.', '') }} {% endfor %}", "31 310 "),
        ("{{ versions }} {{ versions | length }} {{ versions[-1] }}", "[3.1, 3.10] 2 3.10"),
        ("{{ meta.v }} {{ meta }}", r#"1.20 {"v": 1.20, "none": null, "s": "x"}"#),
        ("{{ meta.none is none }} {{ 'v' in meta }} {{ meta.v > 1 }}", "True True True"),
    ];
    for (source, expected) in cases {
        assert_eq!(prompts(&template(source), job), [expected], "{source}");
    }
}

#[test]
fn a_job_whose_value_is_respelt_runs_again() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let args = ["batch", "-", "--name", "n", "-t", "SAY {{ v }}"];
    sandbox.fleet_with_input(&args, r#"{"v": 3.1}"#).ok();
    let again =
        sandbox.fleet_with_input(&[&args[..], &["--retry-failed"]].concat(), r#"{"v": 3.10}"#);
    assert_eq!(again.ok().outcomes(), ["3.10 ok"]);
}

#[test]
fn an_answer_keeps_its_numbers_in_every_output() {
    let data = format!(r#"{{"n":[{LONG},1e3],"v":3.10}}"#);
    let answer = format!(r#"SAY Here: {{"v": 1, "n": [{LONG}, 1e3], "v": 3.10}}"#);
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.job_file([json!({"prompt": answer, "schema": {"type": "object"}})]);
    sandbox.write("project/any.json", "{}");

    let ran = sandbox.fleet(&BATCH).ok();
    let job = ran.json()["job"].as_str().unwrap().to_owned();
    let mut outputs = vec![ran.stdout];
    let run = ["run", "--json", "--schema", "any.json", &answer];
    for args in
        [&run[..], &["show", &job, "--json"], &["wait", &job, "--json"], &["logs", &job, "--json"]]
    {
        outputs.push(sandbox.fleet(args).ok().stdout);
    }
    for file in ["out.jsonl", "out.json"] {
        sandbox.fleet(&batch_with(&["--retry-failed", "-o", file])).ok();
        outputs.push(sandbox.read(format!("project/{file}")));
    }
    for output in outputs {
        assert!(output.contains(&format!(r#""data":{data},"#)), "{output}");
    }
    assert_eq!(sandbox.fleet(&["wait", &job]).ok().stdout.trim_end(), data);
    sandbox.fleet(&batch_with(&["--retry-failed", "-o", "out.csv"])).ok();
    assert!(sandbox.read("project/out.csv").contains(&data.replace('"', "\"\"")));
}

#[test]
fn masked_data_is_not_restored_from_the_text() {
    let masked = json!({"key": "[redacted]", "pin": null, "v": 3.1});
    let typed =
        fleet::internal::data_as_typed(&masked, r#"{"key": "hunter2", "pin": 1234, "v": 3.10}"#);
    assert_eq!(typed, r#"{"key":"[redacted]","pin":null,"v":3.10}"#);
}
