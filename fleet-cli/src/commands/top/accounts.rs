//! The accounts' part of the screen: a line for each window.

use console::{Alignment, measure_text_width, pad_str};
use fleet::{
    AccountQuota, QuotaState, Window,
    internal::{
        text,
        time::{approximate, between},
    },
};
use jiff::Timestamp;
use ratatui::{
    style::{Color, Stylize},
    text::{Line, Span},
};

use super::{burn::Rate, state::State};
use crate::output::{Gauge, one_line};

const SLOTS_WIDTH: usize = 7;
const PERCENT_WIDTH: usize = 5;
const RESET_WIDTH: usize = 19;
const RATE_WIDTH: usize = 14;

/// The widths of the columns that vary. One that there is no room for has none.
struct Columns {
    name: usize,
    slots: usize,
    label: usize,
    bar: usize,
    has_rate: bool,
}

/// At most `most` lines. If not all windows fit, each account shows only its fullest.
pub(super) fn lines(
    state: &State,
    width: usize,
    most: usize,
    now: Timestamp,
) -> Vec<Line<'static>> {
    let Some(accounts) = &state.accounts else { return Vec::new() };
    if accounts.is_empty() {
        return vec!["No account is set up; `fleet init` finds them.".dim().into()];
    }
    let columns = Columns::fit(accounts, width);
    let compose = |brief| -> Vec<_> {
        accounts.iter().flat_map(|account| columns.account(state, account, brief, now)).collect()
    };
    let mut lines =
        Some(compose(false)).filter(|all| all.len() <= most).unwrap_or_else(|| compose(true));
    if lines.len() > most.max(1) {
        let hidden = lines.split_off(most.saturating_sub(1)).len();
        lines.push(format!("… {} in `fleet quota`", text::count(hidden, "account")).dim().into());
    }
    lines
}

impl Columns {
    fn fit(accounts: &[AccountQuota], width: usize) -> Self {
        let names = accounts.iter().map(|account| measure_text_width(&account.account));
        let windows = accounts.iter().flat_map(|account| &account.quota.windows);
        let labels = windows.map(|window| measure_text_width(&window.label));
        let name = names.max().unwrap_or(0).min(width / 5);
        let label = labels.max().unwrap_or(0).min(width / 6);
        let slots = if width < 40 { 0 } else { SLOTS_WIDTH };
        let spare = width.saturating_sub(name + slots + label + 2 + PERCENT_WIDTH + RESET_WIDTH);
        let has_rate = spare >= RATE_WIDTH + 6;
        let bar = if has_rate { spare - RATE_WIDTH } else { spare };
        Self { name, slots, label, bar: if bar < 4 { 0 } else { bar.min(50) }, has_rate }
    }

    fn account(
        &self,
        state: &State,
        account: &AccountQuota,
        brief: bool,
        now: Timestamp,
    ) -> Vec<Line<'static>> {
        let windows = &account.quota.windows;
        let fullest = windows.iter().max_by(|a, b| a.used_percent.total_cmp(&b.used_percent));
        let shown = if brief { Vec::from_iter(fullest) } else { windows.iter().collect() };
        let gauges = shown.into_iter().map(|w| self.window(w, state.rate(account, w, now), now));
        let mut rows: Vec<_> =
            trouble(account, now).map(|span| vec![span]).into_iter().chain(gauges).collect();
        if brief {
            rows.truncate(1);
        }

        let slots = format!("{:>3}/{:<3}", account.running, account.slots);
        let slots = format!("{slots:.*}", self.slots).fg(if account.running > 0 {
            Color::Cyan
        } else {
            Color::Reset
        });
        let lead = vec![cell(&account.account, self.name).bold(), slots];
        let indent = vec![" ".repeat(self.name + self.slots).into()];
        let leads = std::iter::once(lead).chain(std::iter::repeat(indent));
        leads.zip(rows).map(|(lead, row)| [lead, vec![" ".into()], row].concat().into()).collect()
    }

    fn window(&self, window: &Window, rate: Option<Rate>, now: Timestamp) -> Vec<Span<'static>> {
        let gauge = Gauge::new(window, self.bar);
        let colour = gauge.colour([Color::Green, Color::Yellow, Color::Red]);
        let rate = match rate {
            _ if !self.has_rate => Span::default(),
            Some(Rate::Recent(rate)) => format!("{:>RATE_WIDTH$}", per_hour(rate) + " now").into(),
            Some(Rate::Average(rate)) => format!("{:>RATE_WIDTH$}", per_hour(rate) + " avg").dim(),
            None => " ".repeat(RATE_WIDTH).into(),
        };
        let words = if self.bar > 0 { "  resets in" } else { " ↻" };
        let reset = window.resets_at.map(|at| format!("{words} {}", approximate(between(now, at))));
        vec![
            format!("{} ", cell(&window.label, self.label)).into(),
            "━".repeat(gauge.filled).fg(colour),
            "─".repeat(gauge.empty).dim(),
            format!("{:>4}%", gauge.percent).into(),
            rate,
            reset.unwrap_or_default().into(),
        ]
    }
}

/// What the windows do not tell: that the account is held, or why it has none.
fn trouble(account: &AccountQuota, now: Timestamp) -> Option<Span<'static>> {
    let reason = account.reason.as_deref().map(one_line);
    let word = match account.state {
        QuotaState::Ok => return None,
        QuotaState::Exhausted if reason.is_none() => return None,
        QuotaState::Exhausted => "out of quota",
        QuotaState::Held => "held",
        _ => return Some(reason.unwrap_or_default().dim()),
    };
    let until = account.until.map(|at| format!(" for {}", approximate(between(now, at))));
    Some(format!("{word}{}: {}", until.unwrap_or_default(), reason.unwrap_or_default()).red())
}

fn per_hour(percent: f64) -> String {
    format!("{percent:.*}%/h", usize::from(percent < 10.0))
}

fn cell(text: &str, width: usize) -> String {
    pad_str(&one_line(text), width, Alignment::Left, Some("…")).into_owned()
}
