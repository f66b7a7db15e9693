//! Small inputs that stand for huge ones are refused, within a gigabyte of memory.

use fleet_tests::{Sandbox, built, cli::Ran};
use serde_json::{Map, Value, json};

use crate::files::{prompts, template};

fn within_a_gigabyte(sandbox: &Sandbox, args: &[&str]) -> Ran {
    // macOS cannot set this limit.
    let line = "ulimit -v 1000000 2>/dev/null; exec \"$@\"";
    let mut shell = sandbox.command("bash");
    sandbox.start(shell.args(["-c", line, "bash"]).arg(built("fleet")).args(args)).finish()
}

#[test]
fn a_template_cannot_write_or_loop_without_end() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/jobs.txt", "abcdefgh\n".repeat(10_000));
    let in_loops = |times: u32, body: &str| {
        format!(
            "{{% for a in range({times}) %}}{{% for b in range({times}) %}}{body}{{% endfor %}}{{% endfor %}}"
        )
    };
    let doubling = "{% set n = namespace(s=line) %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}";
    let nesting = |times: u32, value: &str| {
        format!(
            "{{% set n = namespace(v=line) %}}{{% for a in range({times}) %}}{{% set n.v = {value} %}}{{% endfor %}}{{{{ n.v ~ '' }}}}"
        )
    };
    let cases = [
        (in_loops(99_999, "{{ line * 999 }}"), "jobs.txt:1: the template loops or writes too much"),
        (in_loops(99_999, "") + "{{ line }}", "jobs.txt:1: the template loops or writes too much"),
        ("{{ [line] * 99999999 }}".to_owned(), "a list cannot be repeated"),
        ("{{ ([line] * 30000000) ~ 'x' }}".to_owned(), "a list cannot be repeated"),
        ("{{ 3000000 * line | list ~ 'x' }}".to_owned(), "a list cannot be repeated"),
        (nesting(90_000, "[n.v]"), "nested more than 100 deep"),
        (nesting(90_000, "{'k': n.v}"), "nested more than 100 deep"),
        (nesting(50, "[n.v, n.v]"), "jobs.txt:1: the template loops or writes too much"),
        (doubling.to_owned(), "jobs.txt:1: the template loops or writes too much"),
        ("{{ line | indent(9999999999, true) }}".to_owned(), "jobs.txt:1: the template"),
        ("{{ line * 2000000 }}".to_owned(), "jobs.txt:1: the prompt is over the limit of 10 MB"),
        ("{{ line * 100000 }}".to_owned(), "over 250 MB longer than their file"),
        (in_loops(300, "") + "{{ line }}", "too much work over the whole file"),
        (format!("{{{{ {}line }}}}", "line ~ ".repeat(50_000)), "over 500 operators"),
        (format!("{{% if line %}}{}{{% endif %}}", "{% elif line %}".repeat(50_000)), "`elif`"),
    ];
    for (template, complaint) in cases {
        sandbox.write("project/template", template);
        within_a_gigabyte(&sandbox, &["batch", "jobs.txt", "-t", "@template"])
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn those_limits_change_no_ordinary_template() {
    for (source, prompt) in [
        ("{{ '=' * 2 }}{{ 2*-(line|length)*2 }}{{ 2 * (line ~ 'c').0 }}", "==-8aa"),
        ("{%set a,b=line,2*3-%} {{ a }}{{ b }}{{ range(*[1, 3]) | join }}", "ab612"),
        ("{% set x | replace('a', 'é') %}{{ line }}{% endset %}{{ x * 2 }}", "ébéb"),
        ("{% set x = absent %}{{ x | default(line) }}", "ab"),
        ("{% set n = namespace(v=[]) %}{% set n.v = n.v + [line] %}{{ n.v | join }}", "ab"),
        (
            "é * {{ line }}{% raw %}{{ a * b }}{% endraw %}{# a * b #}{{ '*' }}",
            "é * ab{{ a * b }}*",
        ),
    ] {
        assert_eq!(prompts(&template(source), "ab"), [prompt], "{source}");
    }
}

#[test]
fn a_list_cannot_nest_or_multiply_without_end() {
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    let mut tower = bomb.clone();
    for level in 1..200 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        tower += &format!("a{level}: &a{level} [*a{}]\n", level - 1);
    }
    let brackets = "[".repeat(100_000) + &"]".repeat(100_000);
    let cases = [
        ("bomb.yaml", bomb, "the aliases stand for more than the limit of 100 MB"),
        ("tower.yaml", tower, "nested more than 100 deep"),
        ("block.yaml", "- ".repeat(100_000) + "x", "block.yaml:1: "),
        ("flow.yaml", brackets.clone(), "flow.yaml:1: "),
        ("deep.json", brackets, "nested more than 100 deep"),
        ("deep.md", "> ".repeat(100_000) + "x", "no checklist"),
    ];
    let sandbox = Sandbox::with_batch(1, &[]);
    for (name, content, complaint) in cases {
        sandbox.write(format!("project/{name}"), content);
        within_a_gigabyte(&sandbox, &["batch", name]).exits(2).says(complaint);
    }
}

/// A schema in which each of `links` definitions is `wrap` round a reference to the next.
fn chain(links: usize, wrap: fn(Value) -> Value) -> Value {
    let reference = |number: usize| json!({"$ref": format!("#/$defs/{number}")});
    let mut definitions: Map<String, Value> =
        (0..links).map(|number| (number.to_string(), wrap(reference(number + 1)))).collect();
    definitions.insert(links.to_string(), json!({"type": "object"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions, "unevaluatedProperties": false})
}

#[test]
fn a_schema_cannot_refer_on_without_end() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let run = |schema: Value, answer: &str| {
        sandbox.write("project/schema.json", schema.to_string());
        within_a_gigabyte(&sandbox, &["run", "--schema", "schema.json", &format!("SAY {answer}")])
    };
    run(chain(20_000, |next| next), "{}").exits(2).says("more than 1000 levels deep");
    run(chain(600, |next| json!({"items": next})), "{}")
        .exits(2)
        .says("more than 1000 levels deep");
    run(chain(40, |next| json!({"allOf": [next, next]})), "{}").exits(2).says("100000 times");
    assert!(sandbox.agent_runs().is_empty());

    run(chain(990, |next| next), "{}").ok();
    run(chain(490, |next| json!({"anyOf": [next]})), "{}").ok();
    let tree = json!({"type": "array", "items": {"$ref": "#"}});
    run(tree.clone(), "[[], [[]]]").ok();
    run(tree, &("[".repeat(127) + &"]".repeat(127))).exits(1).says("nested more than 100 deep");
}
