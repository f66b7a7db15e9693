//! An MCP server on stdio with one tool, `ping`, which answers `pong` and the value of `PONG`.

use serde_json::{Value, json};

fn main() {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap_or_default();
        let Some(id) = request.get("id") else { continue };
        let mut response = json!({"jsonrpc": "2.0", "id": id});
        match answer(&request) {
            Some(result) => response["result"] = result,
            None => response["error"] = json!({"code": -32601, "message": "Method not found"}),
        }
        println!("{response}");
    }
}

fn answer(request: &Value) -> Option<Value> {
    Some(match request["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stand-in", "version": "1"},
        }),
        "tools/list" => json!({"tools": [{
            "name": "ping",
            "description": "Answers pong",
            "inputSchema": {"type": "object", "properties": {}},
        }]}),
        "tools/call" => {
            let text = format!("pong {}", std::env::var("PONG").unwrap_or_default());
            json!({"content": [{"type": "text", "text": text}]})
        }
        "ping" => json!({}),
        _ => return None,
    })
}
