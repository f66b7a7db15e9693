//! Settings for an encrypted connection, given to a server that has none.

use crate::rig::Cluster;

#[test]
#[ignore = "needs Temporal"]
fn tls_settings_never_connect_in_clear_text() {
    let cluster = Cluster::default();
    for (name, value) in [("TEMPORAL_API_KEY", "made-up"), ("TEMPORAL_TLS", "true")] {
        let mut me = cluster.submitter();
        me.sandbox.set(name, value);
        let failed = me.run(&["status"]).exits(1).says("speaks TLS");
        assert!(!failed.stderr.contains("Start a server"));
        me.sandbox.set("TEMPORAL_ADDRESS", format!("http://{}", cluster.address));
        me.run(&["status"]).exits(2).says("is not encrypted");
        me.sandbox.set("TEMPORAL_TLS", "false");
        me.run(&["status"]).ok();
    }
}

#[test]
#[ignore = "needs Temporal"]
fn a_missing_certificate_is_named() {
    let mut me = Cluster::default().submitter();
    me.sandbox.set("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "absent.pem");
    me.run(&["status"]).exits(2).says("absent.pem");
}
