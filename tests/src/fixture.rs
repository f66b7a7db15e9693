//! What tests start from: stores that earlier versions of fleet wrote, repositories and long texts.

use std::path::{Path, PathBuf};

use crate::Sandbox;

/// Where a fixture says that its machine's files are.
const MADE_UP_ROOT: &str = "/made-up/";

/// The path of a file in `tests/fixtures`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

impl Sandbox {
    /// Makes a fixture this machine's store, as if it had been written here.
    pub fn restore_store(&self, name: &str) {
        self.write("state/store/fleet.db", std::fs::read(fixture(name)).unwrap());
        let (store, root) = (self.store(), self.path(""));
        let sql = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND c.type = 'TEXT'";
        let mut columns = store.prepare(sql).unwrap();
        let columns = columns.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
        for (table, column) in columns.collect::<Result<Vec<(String, String)>, _>>().unwrap() {
            let sql = format!(
                "UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)"
            );
            store.execute(&sql, [MADE_UP_ROOT, root.to_str().unwrap()]).unwrap();
        }
    }
}

/// Lines about `subject`, of this many bytes in all, that hold no step of a script.
pub fn prose(subject: &str, bytes: usize) -> String {
    let line =
        |n| format!("Rule {n} of the {subject} is to keep each change small, and to test it.\n");
    let mut text = String::from_iter((1..=bytes / 40).map(line));
    text.truncate(bytes - 1);
    text + "\n"
}

impl Sandbox {
    /// Makes the project a repository, with all that it holds in one commit.
    pub fn commit_project(&self) {
        let script = "git init -q && git config user.name Ann && git config user.email ann@example.com \
                      && git add -A && git commit -q --allow-empty -m Begin";
        self.start(self.command("sh").args(["-c", script])).finish().ok();
    }
}
