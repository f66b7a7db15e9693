//! Draws the [`State`], in whatever room there is.

use fleet::{JobState, JobSummary, Status};
use jiff::{Timestamp, ZonedDateTime};
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Paragraph, Row, Table},
};

use super::{accounts, batches, state::State};
use crate::{
    commands::jobs::{age, task},
    output::one_line,
};

/// From this width the output goes beside the jobs, and not under them.
const WIDE: u16 = 150;
/// The height that the jobs and the output need, for both to be worth showing.
const ROOM_FOR_OUTPUT: u16 = 9;

pub(super) fn draw(frame: &mut Frame, state: &mut State, now: &ZonedDateTime) {
    let area = frame.area();
    let most_rows = usize::from(area.height * 2 / 5);
    let mut accounts = accounts::lines(state, area.width.into(), most_rows, now.timestamp());
    accounts.extend(batches::lines(&state.batches, usize::from(area.height / 6)));
    let heights = [Length(1), Length(accounts.len() as u16), Fill(1), Length(1)];
    let [header, quota, body, footer] = Layout::vertical(heights).areas(area);
    frame.render_widget(headline(state, header.width, now), header);
    frame.render_widget(Paragraph::new(accounts), quota);
    frame.render_widget(keys(state, footer.width), footer);

    let [jobs, output] = if area.width >= WIDE {
        Layout::horizontal([Fill(1); 2]).spacing(2).areas(body)
    } else if body.height >= ROOM_FOR_OUTPUT {
        let wanted = state.jobs.len().max(1) as u16 + 1;
        Layout::vertical([Length(wanted.min(body.height / 2)), Fill(1)]).areas(body)
    } else {
        [body, Rect::ZERO]
    };
    draw_jobs(frame, jobs, state, now.timestamp());
    draw_output(frame, output, state);
}

fn headline(state: &State, width: u16, now: &ZonedDateTime) -> Line<'static> {
    let counts = format!("  {} running · {} queued", state.running, state.queued);
    let mut line = Line::from(vec!["fleet".bold(), counts.into()]);
    let room = usize::from(width).saturating_sub(line.width());
    if room >= 10 {
        line.push_span(format!("{:>room$}", now.strftime("%H:%M:%S").to_string()).dim());
    }
    line
}

fn keys(state: &State, width: u16) -> Line<'static> {
    let hints = |hints: &[(&'static str, &str)]| -> Vec<Span> {
        hints.iter().flat_map(|(key, what)| [key.bold(), format!(" {what}  ").dim()]).collect()
    };
    if let Some(draft) = &state.draft {
        let when = if draft.now { "now" } else { "after it" };
        let label = format!("To {}, {when} (Tab): ", draft.job);
        let room = usize::from(width).saturating_sub(label.len() + 1);
        let typed =
            crate::output::safe(fleet::internal::text::tail(&draft.text, room)).into_owned();
        return Line::from(vec![label.yellow().bold(), typed.into(), " ".reversed()]);
    }
    if let Some(job) = &state.asking {
        let batch = job.batch.as_ref().map(|_| ("b", "its whole batch"));
        let answers: Vec<_> = [("y", "yes"), ("n", "no")].into_iter().chain(batch).collect();
        let question = format!("Stop {}?  ", job.job).yellow().bold();
        return [question].into_iter().chain(hints(&answers)).collect();
    }
    let all =
        [("q", "quit"), ("s", "stop"), ("↑↓", "select"), ("m", "message"), ("PgUp/PgDn", "scroll")];
    match &state.message {
        Some(message) => one_line(message).yellow().into(),
        None => hints(
            &all[..if width < 40 {
                3
            } else if width < 56 {
                4
            } else {
                5
            }],
        )
        .into(),
    }
}

/// Draws a rule with a title, and returns the room under it.
fn pane(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let title = Line::from(vec!["─ ".dim(), format!("{title} ").bold().not_dim()]);
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title);
    frame.render_widget(&block, area);
    block.inner(area)
}

fn draw_jobs(frame: &mut Frame, area: Rect, state: &mut State, now: Timestamp) {
    let area = pane(frame, area, "Jobs");
    if state.jobs.is_empty() {
        let hint = "None yet. Those of `fleet run` and `fleet batch` appear here.";
        return frame.render_widget(hint.dim(), area);
    }
    let widest = |cell: fn(&JobSummary) -> usize| state.jobs.iter().map(cell).max().unwrap_or(0);
    let status_width = widest(|job| job.state.as_str().len());
    let account_width = widest(|job| job.account.as_ref().map_or(1, String::len)).min(16);
    let mut widths = vec![Length(6), Length(status_width as u16), Fill(1)];
    let roomy = area.width >= 60;
    if roomy {
        widths.splice(2..2, [Length(account_width as u16), Length(7)]);
    }

    // Only the rows that could be seen are worth composing every second.
    let selected = state.table.selected().unwrap_or(0);
    let offset = state.table.offset();
    let height = usize::from(area.height);
    let first = offset.min(state.jobs.len().saturating_sub(height)).min(selected);
    let first = first.max((selected + 1).saturating_sub(height.max(1)));
    *state.table.offset_mut() = first;
    let rows = state.jobs.iter().enumerate().skip(first).take(height).map(|(index, job)| {
        let status = job.state.as_str().fg(colour(job.state));
        let mut cells = vec![job.job.as_str().into(), status, task(job).into()];
        if roomy {
            let account = one_line(job.account.as_deref().unwrap_or("-"));
            cells.splice(2..2, [account.into(), format!("{:>7}", age(job, now)).dim()]);
        }
        if index == selected {
            Row::new(cells.into_iter().map(|cell| cell.content)).reversed()
        } else {
            Row::new(cells)
        }
    });
    frame.render_widget(Table::new(rows, widths).column_spacing(2), area);
}

fn colour(state: JobState) -> Color {
    match state {
        JobState::Ended(Status::Ok) => Color::Green,
        JobState::Ended(Status::Failed) => Color::Red,
        JobState::Running => Color::Cyan,
        JobState::Queued => Color::Reset,
        _ => Color::Yellow,
    }
}

fn draw_output(frame: &mut Frame, area: Rect, state: &mut State) {
    if area.is_empty() {
        return;
    }
    let Some(job) = state.selected() else { return };
    let scrolled = if state.transcript.scroll > 0 { " (scrolled back)" } else { "" };
    let area = pane(frame, area, &format!("Output of {}{scrolled}", job.job));
    let waits = matches!(job.state, JobState::Queued | JobState::Parked);
    match state.transcript.rows(area.width.into(), area.height.into()) {
        rows if rows.is_empty() && waits => {
            frame.render_widget("It is waiting for a slot or for quota.".dim(), area)
        }
        rows => frame.render_widget(Paragraph::new(rows), area),
    }
}
