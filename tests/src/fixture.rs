//! Stores that earlier versions of fleet wrote.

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
