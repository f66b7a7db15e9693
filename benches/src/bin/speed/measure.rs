//! Runs a command and measures it.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use fleet_tests::{Sandbox, built};

/// A config whose one account runs `true`.
pub(crate) const NO_OP: &str = "[accounts.command]\ncommand = 'true'\nslots = 8\n";

/// One run of a command.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    pub(crate) wall: Duration,
    pub(crate) first_output: Duration,
    pub(crate) lines: usize,
    /// The most that the process itself held, in megabytes.
    pub(crate) own_mb: u64,
    /// The most that it and its descendants held together, in megabytes of resident memory.
    pub(crate) tree_mb: u64,
}

pub(crate) fn row(cells: &[&dyn std::fmt::Display]) {
    println!("| {} |", cells.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "));
}

pub(crate) fn ms(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

pub(crate) fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

pub(crate) fn times(slower: Duration, faster: Duration) -> String {
    format!("{:.1}x", slower.div_duration_f64(faster))
}

/// `fleet`, with arguments that hold no spaces.
pub(crate) fn fleet(sandbox: &Sandbox, args: &str) -> Command {
    let mut command = sandbox.command(built("fleet"));
    command.args(args.split(' '));
    command
}

/// A shell command, with the system's programs on its `PATH` after the sandbox's.
pub(crate) fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.command("/bin/sh");
    command.args(["-c", script]).env("PATH", format!("{}:/usr/bin:/bin", sandbox.env["PATH"]));
    command
}

/// A file of `count` prompts.
pub(crate) fn prompts(sandbox: &Sandbox, name: &str, count: usize) {
    sandbox.write(
        format!("project/{name}"),
        (0..count).map(|n| format!("SAY job {n}\n")).collect::<String>(),
    );
}

pub(crate) fn time(command: &mut Command) -> Sample {
    run(command, None)
}

/// As [`time`], also sampling memory, which costs a little time.
pub(crate) fn weigh(command: &mut Command) -> Sample {
    run(command, Some(Scope::Own))
}

pub(crate) fn weigh_tree(command: &mut Command) -> Sample {
    run(command, Some(Scope::Tree))
}

/// The median sample of each contender. They take turns, so that a noisy moment hits all alike.
pub(crate) fn race<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut() -> Sample; N],
) -> [Sample; N] {
    let mut samples = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        contenders.iter_mut().zip(&mut samples).for_each(|(run, samples)| samples.push(run()));
    }
    samples.map(|mut samples| {
        samples.sort_by_key(|sample| sample.wall);
        samples[samples.len() / 2]
    })
}

/// The share of one core that a process uses over `period`, in percent.
pub(crate) fn cpu_percent(pid: u32, period: Duration) -> f64 {
    let used = || -> f64 {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let stats =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok()).sum()
    };
    let before = used();
    std::thread::sleep(period);
    (used() - before) / period.as_nanos() as f64 * 100.0
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Own,
    Tree,
}

fn run(command: &mut Command, memory: Option<Scope>) -> Sample {
    let errors = tempfile::NamedTempFile::new().unwrap();
    command.stdout(Stdio::piped()).stderr(errors.reopen().unwrap());
    let (started, ended) = (Instant::now(), AtomicBool::new(false));
    let mut child = command.spawn().unwrap();
    let (pid, mut sample) = (child.id(), Sample::default());
    std::thread::scope(|scope| {
        let watcher = memory.map(|memory| {
            let ended = &ended;
            scope.spawn(move || watch(pid, memory, ended))
        });
        let mut stdout = BufReader::with_capacity(64 << 10, child.stdout.take().unwrap());
        stdout.fill_buf().unwrap();
        sample.first_output = started.elapsed();
        while stdout.skip_until(b'\n').unwrap() > 0 {
            sample.lines += 1;
        }
        let status = child.wait().unwrap();
        sample.wall = started.elapsed();
        ended.store(true, Ordering::Relaxed);
        (sample.own_mb, sample.tree_mb) = watcher.map_or((0, 0), |watcher| watcher.join().unwrap());
        assert!(
            status.success(),
            "{command:?}: {status}\n{}",
            fs::read_to_string(errors.path()).unwrap()
        );
    });
    sample
}

fn watch(pid: u32, scope: Scope, ended: &AtomicBool) -> (u64, u64) {
    let (mut own, mut tree) = (0, 0);
    while !ended.load(Ordering::Relaxed) {
        own = own.max(kilobytes(pid, "VmHWM:"));
        if scope == Scope::Tree {
            tree = tree.max(family(pid).into_iter().map(|pid| kilobytes(pid, "VmRSS:")).sum());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    (own * 1024 / 1_000_000, tree * 1024 / 1_000_000)
}

fn kilobytes(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}

/// A process and all its descendants.
pub(crate) fn family(pid: u32) -> Vec<u32> {
    let with_parent = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()?;
        Some((entry.file_name().to_str()?.parse::<u32>().ok()?, parent))
    };
    let all: Vec<_> = fs::read_dir("/proc").unwrap().flatten().filter_map(with_parent).collect();
    let mut family = vec![pid];
    for index in 0.. {
        let Some(&member) = family.get(index) else { break };
        family.extend(all.iter().filter(|(_, parent)| *parent == member).map(|(pid, _)| pid));
    }
    family
}
