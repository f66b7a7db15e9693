//! A pseudo-terminal, with enough of an emulator to read what is on its screen.

use std::{
    cell::RefCell,
    fs::File,
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    process::Child,
};

use fleet_tests::{Sandbox, built, eventually};
use rustix::{
    fs::OFlags,
    process::{Pid, Signal},
    pty,
    termios::{self, LocalModes, Winsize},
};

pub(crate) struct Terminal {
    child: Child,
    /// `None` once the terminal has hung up.
    master: Option<File>,
    received: RefCell<Vec<u8>>,
}

impl Terminal {
    /// Starts `fleet` at 80x24.
    pub(crate) fn fleet(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::open(sandbox, built("fleet").to_str().unwrap(), args)
    }

    pub(crate) fn open(sandbox: &Sandbox, program: &str, args: &[&str]) -> Self {
        // Opened by std, so that no other test's child inherits it and keeps it from hanging up.
        let open = |path: &str, flags: OFlags| {
            let flags = (flags | OFlags::NOCTTY).bits().cast_signed();
            File::options().read(true).write(true).custom_flags(flags).open(path).unwrap()
        };
        let master = open("/dev/ptmx", OFlags::NONBLOCK);
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let slave = open(pty::ptsname(&master, []).unwrap().to_str().unwrap(), OFlags::empty());
        termios::tcsetwinsize(&master, size(80, 24)).unwrap();
        let end = || slave.try_clone().unwrap();
        let mut command = sandbox.command(built("on-terminal"));
        command.arg(program).args(args).env("TERM", "xterm-256color");
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { child, master: Some(master), received: RefCell::default() }
    }

    fn master(&self) -> &File {
        self.master.as_ref().expect("the terminal has hung up")
    }

    pub(crate) fn press(&self, keys: &str) {
        self.master().write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn resize(&self, columns: u16, rows: u16) {
        termios::tcsetwinsize(self.master(), size(columns, rows)).unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes it, as closing its window does.
    pub(crate) fn hang_up(&mut self) {
        self.master = None;
    }

    /// All that it has been sent, escape sequences included.
    pub(crate) fn raw(&self) -> String {
        let mut received = self.received.borrow_mut();
        // It fails when there is nothing more for now, and keeps what it has read.
        let _ = self.master.as_ref().map(|mut master| master.read_to_end(&mut received));
        String::from_utf8_lossy(&received).into_owned()
    }

    /// What a person would see, and what has scrolled away.
    pub(crate) fn screen(&self) -> String {
        let mut screen = Screen::default();
        let raw = self.raw();
        let mut chars = raw.chars();
        while let Some(c) = chars.next() {
            match c {
                '\x1b' => screen.obey(&mut chars),
                '\r' => screen.column = 0,
                '\n' => screen.row += 1,
                c => screen.put(c),
            }
        }
        screen.rows.iter().map(|row| String::from_iter(row).trim_end().to_owned() + "\n").collect()
    }

    #[track_caller]
    pub(crate) fn until_it_shows(&self, parts: &[&str]) {
        let _report = Report(self);
        eventually(&format!("the screen shows {parts:?}"), || {
            let screen = self.screen();
            parts.iter().all(|part| screen.contains(part))
        });
    }

    /// Waits for the end, and gives the exit code.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> Option<i32> {
        eventually("the program ends", || {
            self.raw();
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code()
    }

    /// Whether it echoes and edits lines, on its main screen and with a cursor.
    pub(crate) fn is_as_found(&self) -> bool {
        let (raw, modes) = (self.raw(), termios::tcgetattr(self.master()).unwrap().local_modes);
        modes.contains(LocalModes::ECHO | LocalModes::ICANON)
            && raw.rfind("\x1b[?1049l") >= raw.rfind("\x1b[?1049h")
            && raw.rfind("\x1b[?25h") >= raw.rfind("\x1b[?25l")
    }

    /// Whether any text has been given a colour.
    pub(crate) fn has_colour(&self) -> bool {
        self.raw().split("\x1b[").skip(1).any(|sequence| {
            let (numbers, rest) =
                sequence.split_at(sequence.find(char::is_alphabetic).unwrap_or(0));
            let is_colour = |number: &str| matches!(number.parse(), Ok(30..=38 | 90..=97_u8));
            rest.starts_with('m') && numbers.split(';').any(is_colour)
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Both fail harmlessly if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Prints the screen if the test fails.
struct Report<'a>(&'a Terminal);

impl Drop for Report<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.screen());
        }
    }
}

fn size(ws_col: u16, ws_row: u16) -> Winsize {
    Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }
}

#[derive(Default)]
struct Screen {
    rows: Vec<Vec<char>>,
    row: usize,
    column: usize,
}

impl Screen {
    fn put(&mut self, c: char) {
        self.rows.resize(self.rows.len().max(self.row + 1), Vec::new());
        let row = &mut self.rows[self.row];
        row.resize(row.len().max(self.column + 1), ' ');
        row[self.column] = c;
        self.column += 1;
    }

    /// Takes the rest of an escape sequence from `chars`.
    fn obey(&mut self, chars: &mut std::str::Chars) {
        let rest = chars.as_str();
        let command = chars.find(char::is_ascii_alphabetic);
        let sequence = &rest[..rest.len() - chars.as_str().len()];
        let mut numbers =
            sequence.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<usize>);
        let mut number = || numbers.next().unwrap_or(1);
        match command {
            Some('H') => (self.row, self.column) = (number() - 1, number() - 1),
            Some('A') => self.row = self.row.saturating_sub(number()),
            Some('B') => self.row += number(),
            Some('J') => self.rows.clear(),
            Some('K') => self.rows.get_mut(self.row).into_iter().for_each(Vec::clear),
            _ => {}
        }
    }
}
