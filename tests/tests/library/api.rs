//! What a program can name and print. It imports nothing but `fleet`, as a program may.

use std::{pin::pin, time::Duration};

use fleet::{
    Access, Account, Allowance, Batch, Builder, Event, Failure, Fleet, Freshness, Job, JobFile,
    JobFilter, Options, Outcome, Period, Quota, Request, Run, Scope, Stream, StreamExt, Timestamp,
    Unit, Value, Window,
    adapter::{
        Adapter, Answer, Capabilities, McpServer, Progress, Reporter, Support, Turn, async_trait,
    },
    jiff::tz::TimeZone,
    serde_json::json,
    vendors::{Claude, Command, Profile},
};

use crate::support::{Machine, START, soon};

/// Written as the manual of 0.1.0 wrote one.
struct Echo;

#[async_trait]
impl Adapter for Echo {
    fn vendor(&self) -> &str {
        "echo"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { read: Support::Enforced, quota_in_jobs: true, ..Capabilities::default() }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        reporter.report(Progress::Quota(Quota::from_iter([Window::new("plan", 1.0)]).into())).await;
        reporter.report(Progress::Text(turn.prompt.clone())).await;
        Ok(Answer::default())
    }
}

/// Every name in the manual of 0.1.0. It only has to compile.
#[expect(dead_code)]
async fn as_first_documented(state: &std::path::Path, failure: Failure) -> fleet::Result<()> {
    let _: Builder = Fleet::builder().host(Default::default()).state_dir(state).simulate()?;
    let local = Account::new(Command::program(["ollama", "run", "qwen3"])).slots(1);
    let options = Job::default().cwd(state).options;
    Fleet::builder().account("local", local).account("own", Echo).defaults(options).build()?;
    fleet::declare_output(state);

    let fleet = Fleet::from_config().await?;
    let job = Job::new("task").id("a").prefer(["cursor", "claude"]).access(Access::Edit);
    let request = Request::new(job).wait(Duration::ZERO).retries(1).within(Options::default());
    let done: Outcome = fleet.run(request).await?;
    let _: String = fleet.resume(&done.job, "more").await?.text;
    let mut run: Run = fleet.start("task").await?;
    run.stop();
    match run.next().await.transpose()? {
        Some(Event::Text { text }) => drop(text),
        Some(Event::Done { outcome }) => drop((outcome.is_ok(), outcome.id, outcome.account)),
        _ => {}
    }

    let from_file = JobFile::default().template("Review {{ path }}").read(&b"path\na"[..])?;
    fleet.batch(Batch::new(from_file.jobs()).name("review").ordered(true)).await?.next().await;
    drop(fleet.try_batch(Batch::new(["task"])).await?);
    fleet.plan(from_file).await?;
    fleet.route("task").await?;
    fleet.quotas(&[], Freshness::Recent).await?;
    fleet.models(&[], Freshness::Recent).await?;
    fleet.health(&[]).await?;

    fleet.jobs(JobFilter::default()).await?;
    fleet.show(&done.job).await?;
    drop((fleet.logs(&done.job, true).await?, fleet.activity(10)));
    fleet.wait(&done.job).await?;
    fleet.stop(&done.job).await?;
    fleet.give_up(&done.job).await?;
    fleet.wait_batch("review").await?;
    fleet.stop_batch("review").await?;
    fleet.prune(Duration::ZERO).await?;
    fleet.prune_unfinished(Duration::ZERO).await?;

    let lease = fleet.lease(Job::default()).await?;
    let _: &str = lease.account();
    lease.report(Quota::default()).await?;
    lease.succeeded(None).await?;
    fleet.lease("").await?.failed(failure).await?;
    fleet.close().await;
    Ok(())
}

#[tokio::test]
async fn the_types_in_its_signatures_need_no_other_dependency() {
    async fn last<T>(stream: impl Stream<Item = T>) -> Option<T> {
        pin!(stream).collect::<Vec<_>>().await.pop()
    }
    let allowance = Allowance {
        label: "daily".into(),
        unit: Unit::Jobs,
        amount: 10.0,
        period: Period::Days(1),
        anchor: Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC),
        scope: Scope::default(),
    };
    let machine = Machine::new();
    let fleet =
        machine.fleet(Account::new(Command::program(["printf", "[1]"])).allowance(allowance));
    let run = soon(fleet.start(Job::new("task").schema(json!({"type": "array"})))).await;
    let Some(Ok(Event::Done { outcome })) = last(run.into_stream()).await else { panic!() };
    let answer: (Option<Value>, Timestamp) = (outcome.data, outcome.finished_at);
    assert_eq!(answer, (Some(json!([1])), START));
}

#[tokio::test]
async fn handles_print_what_they_are_and_no_secret() {
    const SECRET: &str = "sk-made-up-secret";
    let mut machine = Machine::new();
    machine.sandbox.set("ANTHROPIC_API_KEY", SECRET);
    let env = [("TOKEN".to_owned(), SECRET.to_owned())];
    let profile: Profile = machine.sandbox.profile(|settings| {
        settings.command = vec!["agent".into(), format!("--key={SECRET}")];
        settings.env.extend(env.clone());
    });
    let server = McpServer { command: "serve".into(), args: vec![SECRET.into()], env: env.into() };
    let launch = profile.launch_exactly("cat", &[SECRET.to_owned()], &profile.host.home).unwrap();
    let claude = Claude::new(profile.clone());
    let mut printed = format!("{profile:#?} {server:?} {launch:?} {claude:?}");

    let builder = machine.builder().account("main", Echo).account("spare", claude);
    let builder = builder.mcp_server("tools", server);
    printed += &format!("{builder:?}");
    let (fleet, job) = (builder.build().unwrap(), Job::new("task").prefer(["main"]));
    let batch = Batch::new([job.clone()]).name("nightly");
    printed += &format!("{fleet:?} {batch:?}");
    let lease = soon(fleet.lease(job.clone())).await;
    let (run, batch) = (soon(fleet.start(job)).await, soon(fleet.batch(batch)).await);
    printed += &format!("{lease:?} {run:?} {batch:?} {:?}", batch.control());

    assert!(!printed.contains(SECRET), "{printed}");
    for shown in ["Lease { account: \"main\"", "vendor: \"claude\"", "nightly", "TOKEN", run.job()]
    {
        assert!(printed.contains(shown), "{printed} lacks {shown}");
    }
}
