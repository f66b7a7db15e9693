//! The real Claude Code.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use fleet_vendors::Settings;
use serde_json::json;

use super::Lab;

const QUIET: &str = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC";

/// A proxy that hands whatever is sent through it over TLS to the mock model, in the clear.
const PROXY: &str = r#"
const [key, cert] = ["key.pem", "cert.pem"].map((file) => fs.readFileSync(file));
const proxy = http.createServer().on("connect", (_, socket) => {
  socket.write("HTTP/1.1 200 OK\r\n\r\n");
  const client = new tls.TLSSocket(socket, { isServer: true, key, cert });
  const model = net.connect(new URL(process.argv[1]).port, "127.0.0.1");
  stream.pipeline(client, model, client, () => {});
});
proxy.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${proxy.address().port}`));
"#;

/// A running proxy, which stops when it is dropped.
pub struct Proxy(Child);

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Lab {
    /// A Claude subscription, which the mock model knows by `name`.
    pub fn claude(&self, name: &str) -> Settings {
        self.install("claude");
        let login = json!({"claudeAiOauth": {
            "accessToken": format!("sk-ant-oat01-{name}"),
            "refreshToken": "sk-ant-ort01-made-up",
            "expiresAt": 4_102_444_800_000_u64,
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        }});
        self.sandbox.write(format!("home/{name}/.credentials.json"), login.to_string());
        let quiet = (QUIET, "1".to_owned());
        self.account(name, [("ANTHROPIC_BASE_URL", self.model.url()), quiet])
    }

    /// Sends an account's calls about itself, whose address is fixed, to the mock model too.
    pub fn route_claudes_account_calls(&self, settings: &mut Settings) -> Proxy {
        let folder = self.sandbox.path("tmp");
        let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
                       -keyout key.pem -out cert.pem -subj /CN=lab \
                       -addext subjectAltName=DNS:api.anthropic.com";
        let made = Command::new("openssl").args(certify.split(' ')).current_dir(&folder).output();
        assert!(made.expect("the lab needs openssl").status.success());
        let mut node = Command::new("node");
        node.args(["-e", PROXY, &self.model.url()]).current_dir(&folder).stdout(Stdio::piped());
        let mut proxy = Proxy(node.spawn().unwrap());
        let url = BufReader::new(proxy.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        settings.env.remove(QUIET);
        settings.env.extend([
            ("HTTPS_PROXY".to_owned(), url),
            ("NO_PROXY".to_owned(), "127.0.0.1".to_owned()),
            ("NODE_EXTRA_CA_CERTS".to_owned(), folder.join("cert.pem").display().to_string()),
        ]);
        let account = json!({"accountUuid": "user", "organizationUuid": "organization",
            "emailAddress": "user@example.com"});
        let state = json!({"oauthAccount": account}).to_string();
        self.sandbox.write(format!("home/{}/.claude.json", settings.name), state);
        proxy
    }
}
