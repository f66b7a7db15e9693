//! A row's values in progress, tables and reports.

use fleet_tests::Sandbox;

use crate::support::{names, report};

#[test]
fn a_row_is_named_by_its_value() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let args = ["batch", "-", "--name", "night", "-t", "SAY {{ line }}"];
    let ran = sandbox.fleet_with_input(&args, "src/a.py\nsrc/b.py\n").ok();
    ran.says("[1/2] ok src/a.py on a").says("[2/2] ok src/b.py on a");
    assert_eq!(names(&report(&sandbox)["done"]), ["src/a.py", "src/b.py"]);
    sandbox.fleet(&["wait", "night"]).ok().says("[2/2] ok src/b.py on a");
}

#[test]
fn a_table_ends_with_the_values_and_none_is_a_formula() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/rows.csv", "path,note\na.py,=1+1\nb.py,\n");
    let args =
        ["batch", "rows.csv", "-t", "SAY {{ path }} {{ note }}", "--ordered", "-o", "out.csv"];
    sandbox.fleet(&args).ok();
    let table = sandbox.read("project/out.csv");
    let lines = Vec::from_iter(table.lines());
    assert_eq!(lines[0].split(',').nth(11), Some("\"input\""));
    assert!(lines[0].ends_with(r#""carried_over","input.note","input.path""#), "{table}");
    assert!(lines[1].ends_with(r#","'=1+1","a.py""#), "{table}");
    assert!(lines[2].ends_with(r#","","b.py""#), "{table}");
}
