//! An agent that misbehaves the first time that it is given each job, and logs when it is alive.
//!
//! Its arguments are its account, and then those of Cursor's CLI if it is to stand in for that. The
//! prompt has a line `job NUMBER MOOD`. Each line of `~/lives` is `RUN ACCOUNT NUMBER`.

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio, exit},
    thread::sleep,
    time::Duration,
};

use fleet_tests::built;

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (account, cursor_args) = args.split_first().expect("an account");
    let mut cursor = Command::new(built("stand-in-cursor"));
    let is_cursor = !cursor_args.is_empty();
    if is_cursor && !cursor_args.iter().any(|arg| arg == "-p" || arg == "--print") {
        exit(cursor.args(cursor_args).status()?.code().unwrap_or(1));
    }

    let prompt = io::read_to_string(io::stdin())?;
    let task = prompt.lines().find_map(|line| line.strip_prefix("job ")?.split_once(' '));
    // A fleet that was killed may not have sent it.
    let Some((job, mood)) = task else { exit(1) };
    let home = PathBuf::from(env::var_os("HOME").expect("a home"));
    let has_mood = mood != "calm" && File::create_new(home.join(format!("had-{job}"))).is_ok();
    let mood = if has_mood { mood } else { "calm" };
    let run = format!("{:016x}", fastrand::u64(..));
    let mut lives = File::options().append(true).create(true).open(home.join("lives"))?;
    let mut live_for = |time| {
        let line = format!("{run} {account} {job}\n");
        lives.write_all(line.as_bytes())?;
        sleep(time);
        lives.write_all(line.as_bytes())
    };

    live_for(Duration::from_millis(10))?;
    match mood {
        "hang" => loop {
            live_for(Duration::from_millis(100))?;
        },
        "children" => leave_children()?,
        _ => {}
    }
    if !is_cursor {
        exit(as_command(mood, &run)?);
    }
    let trouble = match mood {
        "limit" | "throttle" => "throttle",
        "rubbish" => "garbage",
        "crash" => "crash",
        _ => "",
    };
    let failing = if trouble.is_empty() { String::new() } else { format!("FAIL {trouble}\n") };
    let mut cursor = cursor.args(cursor_args).stdin(Stdio::piped()).spawn()?;
    write!(cursor.stdin.take().expect("it was piped"), "{failing}SAY {run}")?;
    exit(cursor.wait()?.code().unwrap_or(1))
}

/// Answers with the id of the run, or fails with the account's key in the message.
fn as_command(mood: &str, run: &str) -> io::Result<i32> {
    let key = env::var("MOODY_API_KEY").unwrap_or_default();
    let (code, message) = match mood {
        "limit" => (75, "the limit resets in 1s"),
        "throttle" => (1, "slow down"),
        "crash" => (1, "panicked"),
        "rubbish" => {
            let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(5000).collect();
            io::stdout().write_all(&[key.as_bytes(), &noise].concat())?;
            io::stderr().write_all(&noise)?;
            (1, "that was rubbish")
        }
        _ => return write!(io::stdout(), "{run} {key}").map(|()| 0),
    };
    eprintln!("{key}: {message}");
    Ok(code)
}

/// One child holds the pipes, and another ignores SIGTERM in a process group of its own.
fn leave_children() -> io::Result<()> {
    let mut shell = Command::new("sh");
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut shell, 0);
    shell.args(["-c", "sleep 600 & (trap '' TERM; sleep 600 >/dev/null 2>&1) &"]).status().map(drop)
}
