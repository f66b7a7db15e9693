//! Single jobs.

use std::time::Duration;

use fleet_tests::{Sandbox, built, cursor::StandIn};

use crate::{
    agent,
    measure::{NO_OP, Sample, fleet, ms, race, row, time, weigh},
};

/// What `fleet run` adds to the program that it runs.
pub(crate) fn overhead() {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    let [ours, alone] = race(
        201,
        [&mut || time(&mut fleet(&sandbox, "run x")), &mut || time(&mut sandbox.command("true"))],
    );
    row(&[
        &"`fleet run` on `true`",
        &ms(ours.wall),
        &format!("alone {}", ms(alone.wall)),
        &format!("adds {}", ms(ours.wall - alone.wall)),
    ]);

    let sandbox = Sandbox::default();
    let cursor = StandIn::install(&sandbox, "cursor");
    sandbox.config(&cursor.config());
    let run = || time(&mut fleet(&sandbox, "run --model composer-2.5 x"));
    run();
    let asked = || (cursor.calls().len(), cursor.dashboard.requests("GetCurrentPeriodUsage").len());
    let (starts, requests) = asked();
    let by_itself = || {
        let mut command = sandbox.command(built("stand-in-cursor"));
        command.args(["-p", "--trust", "--mode", "ask", "--output-format", "stream-json", "x"]);
        let settings = cursor.settings();
        time(command.envs(settings.env).envs(settings.home.map(|home| ("XDG_CONFIG_HOME", home))))
    };
    let [ours, alone] = race(201, [&mut { run }, &mut { by_itself }]);
    assert_eq!(
        asked(),
        (starts + 2 * 201, requests),
        "a warm run starts no probe and makes no request"
    );
    let adds = format!("adds {}", ms(ours.wall - alone.wall));
    row(&[
        &"`fleet run` on Cursor's stand-in, warm caches",
        &ms(ours.wall),
        &format!("alone {}", ms(alone.wall)),
        &adds,
    ]);
}

/// The time from one account's limit error to the start of the next account's program.
pub(crate) fn failover() {
    let [sample] = race(
        21,
        [&mut || {
            let sandbox = Sandbox::default();
            sandbox.config(
            "[accounts.spent]\nvendor = 'command'\ncommand = ['sh', '-c', '/bin/date +%s%N >failed; exit 75']\n\
             [accounts.next]\nvendor = 'command'\ncommand = ['sh', '-c', '/bin/date +%s%N >started']\n",
        );
            time(&mut fleet(&sandbox, "run --prefer spent,next x"));
            let [failed, started] = ["failed", "started"]
                .map(|name| sandbox.read(format!("project/{name}")).trim().parse::<u64>().unwrap());
            Sample { wall: Duration::from_nanos(started - failed), ..Sample::default() }
        }],
    );
    row(&[&"From a limit error to the next account's start", &ms(sample.wall)]);
}

/// One job that prints a gigabyte of events.
pub(crate) fn flood() {
    for vendor in agent::VENDORS {
        for text_bytes in [100, 1000, 50_000] {
            let sandbox = Sandbox::default();
            let line_bytes = agent::event(vendor, text_bytes).len();
            let count = 1_000_000_000 / line_bytes;
            sandbox.config(&agent::account(vendor, count, text_bytes, Duration::ZERO));
            let speed = |args| {
                let sample = weigh(&mut fleet(&sandbox, args));
                format!("{:.0} MB/s in {} MB", 1000.0 / sample.wall.as_secs_f64(), sample.own_mb)
            };
            row(&[
                &format!("1 GB of {line_bytes}-byte events from {vendor}"),
                &speed("run x"),
                &format!("with --events {}", speed("run --events x")),
            ]);
        }
    }
}
