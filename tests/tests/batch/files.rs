//! Job files as people save them.

use std::io::Read;

use fleet::{Format, Job, JobFile};
use fleet_tests::Sandbox;

pub(crate) fn read(reader: &JobFile, content: impl AsRef<[u8]>) -> Result<Vec<Job>, String> {
    let batch = reader.read(content.as_ref()).map_err(|error| error.to_string())?;
    Ok(batch.jobs().collect())
}

pub(crate) fn prompts(reader: &JobFile, content: &str) -> Vec<String> {
    read(reader, content).unwrap().into_iter().map(|job| job.prompt).collect()
}

pub(crate) fn template(source: &str) -> JobFile {
    JobFile::default().template(source)
}

#[track_caller]
pub(crate) fn refused(reader: &JobFile, content: impl AsRef<[u8]>, start: &str) {
    let error = read(reader, content).unwrap_err();
    assert!(error.starts_with(start), "{error:?} does not start {start:?}");
}

#[test]
fn every_way_of_saving_gives_the_same_jobs() {
    let clean = "id,prompt,priority\n1,\"Café, \"\"x\"\"\",2\n2,\"Two\nlines\",\n";
    let objects =
        [r#"{"id":1,"prompt":"Café, \"x\"","priority":2}"#, r#"{"id":"2","prompt":"Two\nlines"}"#];
    let texts = [
        clean.to_owned(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace("\n2,", "\n\n,,\n2,"),
        clean.replace("\n2,", "\nid,prompt,priority\n2,"),
        clean.replace("id,prompt,priority", " ID , Prompt,PRIORITY "),
        clean.replace(",2\n", ",2.0\n"),
        format!("Tonight's jobs,,\n\n{clean}"),
        format!("Prompt\n{clean}"),
        "sep=;\nid;prompt;priority\n1;\"Café, \"\"x\"\"\";2\n2;\"Two\nlines\";".to_owned(),
        "id\tprompt\tpriority\t\n1\tCafé, \"x\"\t2\t\n2\t\"Two\nlines\"\t\t\n".to_owned(),
        ",id,prompt,priority,Notes\n0,1,\"Café, \"\"x\"\"\",2,urgent\n1,2,\"Two\nlines\",,\n"
            .to_owned(),
        objects.join("\r\n\r\n"),
        objects.join("\n").replace(":2}", ":2.0,\"model\":null,\"_comment\":\"x\"}"),
        format!("[\n{}\n]", objects.join(",\n")),
        format!("[{}]", objects.join("]\n[")),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let jobs = vec![Job::new("Café, \"x\"").id("1").priority(2), Job::new("Two\nlines").id("2")];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let shown = String::from_utf8_lossy(&file).into_owned();
        assert_eq!(read(&JobFile::default(), file), Ok(jobs.clone()), "{shown:?}");
    }
}

#[test]
fn prompts_that_look_like_something_else_stay_prompts() {
    let lines = [
        "[bug] Fix it, then stop",
        "# The prompt",
        "{x} is undefined",
        "\"Quoted\" words are a job; id",
    ];
    for first in 0..lines.len() {
        let lines = [&lines[first..], &lines[..first]].concat();
        let text = lines.join("\n\n");
        assert_eq!(prompts(&JobFile::default(), &text).join("\n\n"), text);
    }
    let forced = JobFile::default().format(Format::Lines);
    assert_eq!(prompts(&forced, "prompt\n{\"a\": 1}"), ["prompt", "{\"a\": 1}"]);
}

#[test]
fn a_table_of_one_column_has_no_delimiter() {
    assert_eq!(prompts(&JobFile::default(), "Prompt\na, b; c\n\"d, e\"\n"), ["a, b; c", "d, e"]);
}

#[test]
fn the_extension_outranks_the_content() {
    let file = Sandbox::default();
    let error = JobFile::default().open(file.write("jobs.CSV", "Fix it\n")).err().unwrap();
    assert!(error.to_string().contains("jobs.CSV:1: no column is named `prompt`"), "{error}");
}

#[test]
fn templates_take_columns_fields_or_lines_as_text() {
    let review = template("Review {{ file_path }}");
    assert_eq!(prompts(&review, "File Path,Owner,Owner\n<a>.rs,x,y"), ["Review <a>.rs"]);
    assert_eq!(prompts(&review, r#"{"file-path": "{{ 1 }}", "size": 3}"#), ["Review {{ 1 }}"]);
    assert_eq!(
        prompts(&template("Fix {{ line }}"), "id,path\n b.rs \n"),
        ["Fix id,path", "Fix b.rs"]
    );
    assert_eq!(prompts(&template("{{ A }}{{ a }}{{ b | default('!') }}"), "a\nx"), ["xx!"]);
    assert_eq!(prompts(&template("{{ prompt }}"), "prompt,owner\nx,y"), ["x"]);
    let data = read(&template("Price the {{ model }}"), "model,effort\nT,low");
    assert_eq!(data, Ok(vec![Job::new("Price the T").input("model", "T").effort("low")]));
}

#[test]
fn a_file_that_could_be_misread_is_refused_with_its_line() {
    let faults = [
        ("", "stdin holds no jobs"),
        ("id,prompt\n", "stdin holds no jobs"),
        ("id,promt\n1,x", "stdin:1: no column is named `prompt`"),
        ("prompt,Prompt\nx,y", "stdin:1: there are two `prompt` columns"),
        ("prompt,owner\nx,y", "stdin:1: unknown field `owner`; remove it"),
        (
            "id,prompt\n\n1,a, b",
            "stdin:3: the row has 3 cells and the header names 2; a cell with ','",
        ),
        ("prompt,model\na\nb,c", "stdin:2: the row has 1 cell and the header names 2; give it"),
        ("id,prompt\n1,\"a\nb\"\n2,\"c\n3,d", "stdin:4: a cell that starts with \""),
        ("id,prompt\n1,\"a\" b \"c\"", "stdin:2: a cell that starts with \""),
        ("id,prompt\n1,x\nTotal,", "stdin:3: the prompt is empty"),
        ("prompt;priority\nx;1.000", "stdin:2: `priority` is a whole number, not `1.000`"),
        ("prompt;ceiling\nx;NaN", "stdin:2: `ceiling` is a percentage, not `NaN`"),
        ("a\nb\0", "stdin:2: this has a NUL byte"),
        ("{\"prompt\": \"a\"\n{\"prompt\": \"b\"}", "stdin:1: not valid JSON"),
        ("[\n\"a\",\n\"b\",\n]", "stdin:4: not valid JSON: trailing comma"),
        ("```json\n{\"prompt\": \"a\"}\n```", "stdin:1: not valid JSON"),
        ("{\"prompt\": \"a\", \"prompt\": \"b\"}", "stdin:1: there are two `prompt` fields"),
        ("{\"prompt\": \"a\", \"id\": 1, \"ID\": 2}", "stdin:1: there are two `id` fields"),
        ("[\"a\",\n3]", "stdin:2: a job is an object"),
    ];
    faults.iter().for_each(|(content, start)| refused(&JobFile::default(), content, start));
    refused(&JobFile::default(), b"a\ncaf\xe9", "stdin:2: this is not UTF-8 text");
}

#[test]
fn a_template_that_cannot_be_filled_is_refused() {
    let review = template("Review {{ path }}");
    let lacks = "the template needs `path`, which this job does not have; it has";
    refused(&review, "{\"path\": \"a\"}\n{\"pth\": \"b\"}", &format!("stdin:2: {lacks} `pth`"));
    refused(&review, "a.rs", &format!("stdin:1: {lacks} `line`"));
    refused(&review, "path,size\na,1\n,1", "stdin:3: the job has no value for `path`");
    refused(&review, "path,modle\na,b", "stdin:1: unknown field `modle`; did you mean `model`?");
    refused(&review, "path,prompt\na,b", "stdin:1: there is a `prompt`");
    refused(&template("Review {path}"), "a", "the template has no variable");
    refused(&template("{{ File Path }}"), "a", "the template is not valid");
}

#[test]
fn limits_are_kept() {
    let prompt = "x".repeat(10_000_000);
    let lines = JobFile::default().format(Format::Lines);
    assert_eq!(prompts(&lines, &prompt).len(), 1);
    refused(&lines, format!("a\n{prompt}x"), "stdin:2: the prompt is over the limit of 10 MB");
    refused(&lines, "x\n".repeat(1_000_001), "stdin:1000001: a batch holds at most a million");

    let sandbox = Sandbox::default();
    let sparse = sandbox.write("huge.txt", "");
    std::fs::File::create(&sparse).unwrap().set_len(2 << 30).unwrap();
    assert!(lines.open(sparse).err().unwrap().to_string().contains("at most 1 GB"));
    let endless = lines.read("a\n".as_bytes().chain(std::io::repeat(0)));
    assert!(endless.err().unwrap().to_string().starts_with("stdin:2: this has a NUL byte"));
}
