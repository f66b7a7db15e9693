//! Quota and money, through the library.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fleet::{
    Account, Batch, Failure, FailureKind, Fleet, Job, Quota, Report, Request, Timestamp, Usage,
    Window,
    adapter::{Adapter, Answer, Capabilities, Progress, Reporter, Turn, async_trait},
};
use fleet_tests::Sandbox;

const START: Timestamp = Timestamp::constant(1_799_110_800, 0);
const HOUR: Duration = Duration::from_hours(1);

/// Each turn takes a minute and 100 tokens. A prompt `PERCENT HOURS` reads a window as that full,
/// with its reset that long after the start; `$` costs 25 cents; and `?` reports nothing.
#[derive(Clone)]
struct Meter(Arc<Mutex<Timestamp>>);

#[async_trait]
impl Adapter for Meter {
    fn vendor(&self) -> &str {
        "meter"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { usage: true, cost: true, quota_in_jobs: true, ..Capabilities::default() }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        *self.0.lock().unwrap() += Duration::from_mins(1);
        reporter.report(Progress::Text("done".to_owned())).await;
        if let Some((used, hours)) = turn.prompt.split_once(' ')
            && let (Ok(used), Ok(hours)) = (used.parse(), hours.parse::<u32>())
        {
            let window = Window::new("5h", used).resetting(START + hours * HOUR);
            reporter.report(Progress::Quota(Quota::from_iter([window]).into())).await;
        }
        if turn.prompt != "?" {
            reporter.report(Progress::Usage(Usage { input: 100, ..Usage::default() })).await;
        }
        match turn.prompt.as_str() {
            "$" => reporter.report(Progress::Cost(0.25)).await,
            "wait two hours" => *self.0.lock().unwrap() += 2 * HOUR,
            "fail" => return Err(FailureKind::Invalid.because("as told")),
            _ => {}
        }
        Ok(Answer::default())
    }
}

fn open(sandbox: &Sandbox) -> Fleet {
    let (meter, mut host) = (Meter(Arc::new(START.into())), sandbox.host());
    let now = meter.0.clone();
    host.clock = Arc::new(move || *now.lock().unwrap());
    let defaults = Job::default().cwd(sandbox.project()).prefer(["main"]).options;
    let builder = Fleet::builder().host(host).defaults(defaults);
    let account = || Account::new(meter.clone()).slots(1);
    builder.account("main", account()).account("spare", account()).build().unwrap()
}

async fn run(fleet: &Fleet, name: &str, prompts: &[&str]) -> Report {
    let batch = Batch::new(prompts.to_vec()).name(name).wait(Duration::ZERO);
    let mut batch = fleet.batch(batch).await.unwrap();
    while batch.next().await.transpose().unwrap().is_some() {}
    fleet.report(name).await.unwrap()
}

#[tokio::test]
async fn each_account_is_charged_what_it_spent_and_unknown_is_not_zero() {
    let sandbox = Sandbox::default();
    let fleet = open(&sandbox);
    run(&fleet, "other", &["$"]).await;
    let before = run(&fleet, "night", &["$", "?", "fail"]).await;
    let moved = Job::new("go on").prefer(["spare"]);
    fleet.run(Request::resume(&before.done[0].job, moved)).await.unwrap();

    let report = fleet.report("night").await.unwrap();
    let [main, spare] = &report.accounts[..] else { panic!("{report:#?}") };
    assert_eq!((main.attempts.len(), main.usage.unwrap().input, main.uncounted), (3, 200, 1));
    assert_eq!((main.covered_usd, main.billed_usd, main.unpriced), (Some(0.25), None, 2));
    assert_eq!((spare.usage.unwrap().input, spare.covered_usd, spare.unpriced), (100, None, 1));
    assert_eq!((report.models[0].tried, report.models[0].passed_first_time), (3, 2));
}

#[tokio::test]
async fn a_windows_use_adds_up_across_a_reset() {
    let sandbox = Sandbox::default();
    let fleet = open(&sandbox);
    run(&fleet, "earlier", &["5 1", "10 1"]).await;
    let prompts = ["30 1", "30.1 1", "40 1", "wait two hours", "20 7", "25 7"];
    let report = run(&fleet, "night", &prompts).await;
    let window = &report.accounts[0].windows[0];
    let levels = Vec::from_iter(window.readings.iter().map(|reading| reading.used_percent));
    assert_eq!(levels, [10.0, 30.0, 40.0, 20.0, 25.0]);
    assert_eq!(window.used_percent, Some(55.0));
}

#[tokio::test]
async fn the_history_is_bounded_and_pruned() {
    let sandbox = Sandbox::default();
    let fleet = open(&sandbox);
    run(&fleet, "first", &["5 1"]).await;
    let store =
        rusqlite::Connection::open(sandbox.host().state_dir.join("store/fleet.db")).unwrap();
    let count = || store.query_row("SELECT count(*) FROM readings", [], |row| row.get::<_, i64>(0));
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
                INSERT INTO readings (account, label, at, used_percent) SELECT 'old', '5h', i, 1 FROM n";
    store.execute(fill, []).unwrap();
    run(&fleet, "second", &["10 1", "20 1"]).await;
    assert_eq!(count().unwrap(), 50_000);

    fleet.prune(HOUR).await.unwrap();
    assert_eq!(count().unwrap(), 2);
    fleet.prune(Duration::ZERO).await.unwrap();
    assert_eq!(count().unwrap(), 0);
}
