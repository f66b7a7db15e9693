//! The metrics' names and labels, which dashboards depend on.

use fleet::{FailureKind, Job};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::*;

#[tokio::test]
async fn a_failover_shows_in_every_documented_metric() {
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    let machine = Machine::new();
    let left = Puppet::reading(window(80.0, START + HOUR)).fails(FailureKind::Quota.because("no"));
    let builder = machine.builder().account("left", left).account("right", Puppet::default());
    soon(builder.build().unwrap().run(Job::new("task").prefer(["left", "right"]))).await;

    let (page, manual) = (recorder.render(), include_str!("../../../docs/library.md"));
    for line in [
        r#"fleet_jobs_total{account="right",status="ok"} 1"#,
        r#"fleet_failovers_total{account="left",kind="quota"} 1"#,
        r#"fleet_tokens_total{account="right",kind="input"} 7"#,
        r#"fleet_quota_used_percent{account="left",window="5h"} 80"#,
        r#"fleet_queue_wait_seconds_count{account="left"} 1"#,
        r#"fleet_run_seconds_count{account="right"} 1"#,
        r#"fleet_probe_seconds_count{account="left"} 1"#,
    ] {
        assert!(page.lines().any(|shown| shown == line), "no {line} in:\n{page}");
        let name = line.split('{').next().unwrap().trim_end_matches("_count");
        assert!(manual.contains(name), "{name} is not documented");
    }
}
