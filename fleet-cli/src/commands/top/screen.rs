//! The terminal, taken over and given back however `top` ends.

use std::{io, mem::ManuallyDrop};

use anyhow::{Context, Result};
use ratatui::{
    DefaultTerminal, Frame,
    crossterm::event::{self, Event, KeyEvent},
    style::Color,
};
use tokio::sync::mpsc;

pub(super) struct Screen {
    /// Its own `drop` would panic on a terminal that has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
    input: mpsc::Receiver<io::Result<Event>>,
}

impl Screen {
    /// It is also given back before a panic's message is printed.
    pub(super) fn take() -> Result<Self> {
        let terminal = ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()));
        let terminal = ManuallyDrop::new(terminal.context("cannot take over the terminal")?);
        let (sender, input) = mpsc::channel(64);
        std::thread::spawn(move || while sender.blocking_send(event::read()).is_ok() {});
        Ok(Self { terminal, input })
    }

    pub(super) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            if !console::colors_enabled() {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map(drop).context("cannot draw on the terminal")
    }

    /// The next key, or `None` for what only calls for drawing again. It is cancel-safe.
    pub(super) async fn next_key(&mut self) -> Result<Option<KeyEvent>> {
        let event = self.input.recv().await.context("the keyboard has gone")?;
        Ok(event.context("cannot read the keyboard")?.as_key_press_event())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only when there is no terminal left to give back.
        let _ = self.terminal.show_cursor();
        let _ = ratatui::try_restore();
    }
}
