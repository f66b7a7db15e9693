//! The programs that a vendor runs in place of a shell.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use fleet_process::confine;
use serde_json::{Value, json};

use crate::support::{cells, stdout};

#[test]
fn a_shim_on_the_path_is_a_confined_bash() {
    for mut cell in cells() {
        let shell = cell.shell();
        assert_eq!(shell, cell.shell());
        let folder = shell.program.parent().unwrap().display();
        let path = format!("{folder}:{}", cell.sandbox.env["PATH"]);
        cell.sandbox.set("PATH", path);
        assert_eq!(
            stdout(&cell.bash("touch ~/a; bash -c \"echo 'it'\\''s nested'\"")),
            "it's nested\n"
        );
        assert!(!cell.sandbox.path("home/a").exists());
        assert!(confine::require(&shell).is_ok());
        std::fs::remove_file(&shell.program).unwrap();
        assert!(confine::require(&shell).is_err());
    }
}

#[test]
fn there_is_no_shim_that_a_command_could_replace() {
    for mut cell in cells() {
        cell.policy.writable.push(cell.sandbox.path("state"));
        let shell =
            cell.confiner.shell(&cell.sandbox.host(), &cell.policy, &cell.sandbox.project());
        assert!(shell.unwrap_err().to_string().contains("could replace"));
    }
}

#[test]
fn the_server_runs_confined_commands() {
    for cell in cells() {
        let mut command = cell.sandbox.command(cell.shell().server);
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut ask = |method: &str, params: Value| -> Value {
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
            serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap()["result"]
                .take()
        };
        assert_eq!(ask("initialize", json!({"protocolVersion": "1"}))["protocolVersion"], "1");
        assert_eq!(ask("tools/list", json!({}))["tools"][0]["name"], confine::SERVER_TOOL);
        let mut call =
            |arguments| ask("tools/call", json!({"name": "shell", "arguments": arguments}));
        let done = call(json!({"command": "touch a ~/b 2>/dev/null; echo said >&2; exit 3"}));
        assert_eq!(done["content"][0]["text"], "said\n\n[exit status: 3]");
        assert!(cell.sandbox.path("project/a").exists() && !cell.sandbox.path("home/b").exists());
        assert_eq!(call(json!({"command": "sleep 600", "timeout": 0}))["isError"], true);
        assert!(server.wait().unwrap().success());
    }
}
