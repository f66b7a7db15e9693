//! How a job file says `after`, and what is refused.

use crate::*;

#[test]
fn every_format_with_fields_has_it() {
    let files = [
        ("a.csv", "id,prompt,After\nz,RECALL,\"1.10, b\"\n1.10,SAY one,\nb,SAY two,\n"),
        ("a.tsv", "id\tprompt\tafter\nz\tRECALL\t*\n1.10\tSAY one\t\nb\tSAY two\t\n"),
        (
            "a.yaml",
            "- {id: z, prompt: RECALL, after: [1.10, b]}\n- {id: 1.10, prompt: SAY one}\n\
             - {id: b, prompt: SAY two, after: []}\n",
        ),
        (
            "a.json",
            r#"{"tasks": [{"id": "z", "prompt": "RECALL", "after": ["*.1*", "b"]},
               {"id": 1.10, "prompt": "SAY one", "after": null},
               {"id": "b", "prompt": "SAY two", "after": 1.10}]}"#,
        ),
    ];
    let sandbox = with_jobs(&[]);
    for (name, content) in files {
        sandbox.write(format!("project/{name}"), content);
        let last = sandbox.fleet(&["batch", name]).ok().lines().remove(2);
        let answer = text(&last, "text");
        assert!(answer.contains("`1.10`:\n> one") && answer.contains("`b`:\n> two"), "{name}");
    }
}

#[test]
fn a_cycle_or_an_unknown_id_is_refused_with_its_line() {
    let cases: [(&[(&str, &str)], &str); 6] = [
        (&[("plan", ""), ("b", "plna")], ":2: `after` has `plna`, which is no job's id; did you"),
        (&[("a", ""), ("b", "b*")], ":2: `after` has `b*`, which matches no other job's id"),
        (&[("a", ""), ("b", "b")], ":2: `after` makes a cycle: `b` after `b`"),
        (
            &[("a", "b"), ("b", "c"), ("c", "b")],
            ":2: `after` makes a cycle: `b` after `c` after `b`",
        ),
        (
            &[("a", ""), ("b", "*"), ("c", "*")],
            ":2: `after` makes a cycle: `b` after `c` after `b`",
        ),
        (&[("a", "b*"), ("b1", "a")], ":1: `after` makes a cycle: `a` after `b1` after `a`"),
    ];
    let sandbox = with_jobs(&[]);
    for (jobs, message) in cases {
        write_jobs(&sandbox, &Vec::from_iter(jobs.iter().map(|(id, after)| (*id, *after, "x"))));
        sandbox.fleet(&ORDERED).exits(2).says(&format!("jobs.jsonl{message}"));
    }
    sandbox.job_file([json!({"prompt": "x", "after": {"id": "a"}})]);
    sandbox.fleet(&ORDERED).exits(2).says("jobs.jsonl:1: `after` is a list of ids");
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn a_column_of_data_with_a_newer_name_does_nothing_unseen() {
    let sandbox = with_jobs(&[]);
    let run = |column: &str, template: &str| {
        sandbox.write("project/a.csv", format!("item,{column}\nx,1\n"));
        sandbox.fleet(&["batch", "a.csv", "--template", template])
    };
    for column in ["checks", "reviews", "repair", "alter"] {
        run(column, "SAY {{ item }}").ok().says(&format!("the field `{column}` is passed over"));
    }
    for column in ["after", "check", "review", "base", "copy", "setup"] {
        run(column, "SAY {{ item }}").exits(2).says("a.csv:2: ").says(&format!("`{column}`"));
        assert_eq!(run(column, &format!("SAY {{{{ {column} }}}}")).ok().lines()[0]["text"], "1");
    }
    run("repairs", "SAY {{ item }}").says("`repairs`");
    run("modle", "SAY {{ item }}").exits(2).says("did you mean `model`?");
}
