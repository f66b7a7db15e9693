//! The page's timeline: each account's attempts, and under them its windows.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use fleet::{
    Report, Step,
    report::{AccountUse, Reading, Span, WindowUse},
};
use jiff::{Timestamp, tz::TimeZone};

use super::escape::escape;
use crate::output::took;

/// The width of every chart in its own units. The page stretches it to fit.
const WIDTH: f64 = 1000.0;
const THINNEST_BAR: f64 = 1.0;
/// With more attempts than this, a bar that would be drawn over one of its colour is left out.
const MOST_BARS: usize = 6000;
const MOST_LANES: usize = 24;
const MOST_TICKS: i64 = 8;
/// The seconds between two ticks that make round times.
const TICK_STEPS: [i64; 17] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY];
const DAY: i64 = 86400;
const LEGEND: [(&str, &str); 6] = [
    ("task", "task"),
    ("repair", "repair"),
    ("escalation", "escalation"),
    ("review", "review"),
    ("error", "ended early"),
    ("window", "window, from 0 to 100%"),
];

pub(super) fn section(report: &Report) -> String {
    let spans = || report.accounts.iter().flat_map(|account| &account.attempts);
    let start = spans().map(|span| span.started_at).min().unwrap_or_default();
    let end = spans().map(Span::ended_at).max().unwrap_or_default();
    let chart = Chart {
        axis: Axis::new(start, end),
        names: report.rows().map(|row| (row.job.as_str(), row.name.as_str())).collect(),
        is_crowded: spans().count() > MOST_BARS,
    };
    let mut html = "<section><h2>Timeline</h2><div class=\"card timeline\">\n".to_owned();
    html += &chart.axis.labels();
    for account in &report.accounts {
        html += &chart.attempts(account);
        html.extend(account.windows.iter().map(|window| chart.window(window)));
    }
    html += "<p class=\"legend\">";
    html.extend(LEGEND.map(|(class, name)| format!("<span class=\"{class}\">{name}</span>")));
    if chart.is_crowded {
        html += "Attempts that are too close to tell apart are drawn as one.";
    }
    html + "</p></div></section>"
}

struct Axis {
    start: Timestamp,
    end: Timestamp,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    fn new(start: Timestamp, end: Timestamp) -> Self {
        let mut axis = Self { start, end, ticks: Vec::new() };
        let seconds = end.as_second() - start.as_second();
        let fits = TICK_STEPS.into_iter().find(|step| seconds / step < MOST_TICKS);
        let step = fits.unwrap_or((seconds / MOST_TICKS / DAY + 1) * DAY);
        let format = match step {
            ..60 => "%H:%M:%S",
            60..21600 => "%H:%M",
            21600..DAY => "%a %H:%M",
            _ => "%b %-d",
        };
        let zone = TimeZone::system();
        let offset = i64::from(zone.to_offset(start).seconds());
        let first = start.as_second() + step - (start.as_second() + offset).rem_euclid(step);
        for second in (first..=end.as_second()).step_by(step as usize) {
            let at = Timestamp::from_second(second).unwrap_or_default();
            let label = at.to_zoned_datetime(zone.clone()).strftime(format).to_string();
            axis.ticks.push((axis.place(at), label));
        }
        axis
    }

    fn place(&self, at: Timestamp) -> f64 {
        let since_start =
            |at: Timestamp| (at.as_millisecond() - self.start.as_millisecond()) as f64;
        (WIDTH * since_start(at) / since_start(self.end).max(1.0)).clamp(0.0, WIDTH)
    }

    fn labels(&self) -> String {
        let label = |(place, label): &(f64, String)| {
            format!("<span style=\"left:{:.1}%\">{label}</span>", 100.0 * place / WIDTH)
        };
        let labels = String::from_iter(self.ticks.iter().map(label));
        format!("<span></span><div class=\"axis\">{labels}</div>\n")
    }

    /// A chart that is `height` of its own units high, and `pixels` on the page.
    fn chart(&self, label: &str, height: usize, pixels: usize, content: &str) -> String {
        let line = |(place, _): &(f64, String)| format!("M{place:.1} 0V{height}");
        let grid = String::from_iter(self.ticks.iter().map(line));
        format!(
            "<svg role=\"img\" aria-label=\"{label}\" viewBox=\"0 0 {WIDTH} {height}\" height=\"{pixels}\" \
             preserveAspectRatio=\"none\"><path class=\"grid\" d=\"{grid}\"/>{content}</svg>\n"
        )
    }
}

struct Chart<'a> {
    axis: Axis,
    /// Each row's name, by its job.
    names: HashMap<&'a str, &'a str>,
    is_crowded: bool,
}

impl Chart<'_> {
    fn attempts(&self, account: &AccountUse) -> String {
        let lanes = lanes(&account.attempts);
        let mut drawn_to = HashMap::new();
        let mut bars = Vec::new();
        for (span, &lane) in account.attempts.iter().zip(&lanes) {
            let class = if span.error.is_some() { "error" } else { span.step.as_str() };
            let left = self.axis.place(span.started_at).min(WIDTH - THINNEST_BAR);
            let room = self.axis.place(span.ended_at()) - left;
            let least = if self.is_crowded { 4.0 * THINNEST_BAR } else { THINNEST_BAR };
            // A gap tells a bar from the next, where there is room for one.
            let width = if room > 6.0 { room - 1.5 } else { room.max(least) };
            let reached = drawn_to.entry((lane, class)).or_insert(0.0);
            if self.is_crowded && left + room < *reached {
                continue;
            }
            *reached = left + width;
            let bar = format!(
                "<rect class=\"{class}\" x=\"{left:.1}\" y=\"{lane}.1\" width=\"{width:.1}\" height=\".8\">\
                 <title>{}</title></rect>",
                escape(&self.caption(span))
            );
            bars.push((span.error.is_some() || span.step != Step::Task, bar));
        }
        // The rare ones go on top.
        bars.sort_by_key(|(is_rare, _)| *is_rare);
        let bars = String::from_iter(bars.into_iter().map(|(_, bar)| bar));
        let height = lanes.iter().max().map_or(1, |last| last + 1);
        let name = escape(&account.account);
        let label = format!("Attempts on {name}");
        let chart = self.axis.chart(&label, height, (14 * height).min(140), &bars);
        format!("<b class=\"account\">{name}</b><div class=\"bars\">{chart}</div>")
    }

    fn caption(&self, span: &Span) -> String {
        let name = span.row.as_deref().and_then(|job| self.names.get(job));
        let mut caption = format!("{}: {}", name.unwrap_or(&"an earlier job"), span.step);
        caption.extend(span.model.as_ref().map(|model| format!(" by {model}")));
        caption += &format!(", {}", took(span.duration_ms));
        caption.extend(span.error.map(|kind| format!(" ({kind})")));
        caption
    }

    fn window(&self, window: &WindowUse) -> String {
        let Some(first) = window.readings.first() else { return String::new() };
        let level = |reading: &Reading| 100.0 - reading.used_percent.clamp(0.0, 100.0);
        let left = self.axis.place(first.at);
        let mut line = format!("M{left:.1} {:.1}", level(first));
        let next_times = window.readings.iter().skip(1).map(|reading| reading.at);
        for (reading, next) in window.readings.iter().zip(next_times.chain([self.axis.end])) {
            line += &format!("H{:.1}V{:.1}", self.axis.place(reading.at), level(reading));
            if let Some(reset) = reading.reset_by(next) {
                line += &format!("H{:.1}V100", self.axis.place(reset));
            }
        }
        line += &format!("H{WIDTH}");
        let paths = format!(
            "<path class=\"area\" d=\"{line}V100H{left:.1}Z\"/><path class=\"level\" d=\"{line}\"/>"
        );
        let peak = window.readings.iter().map(|reading| reading.used_percent).fold(0.0, f64::max);
        let label = format!("{} · peak {peak:.0}%", escape(&window.label));
        let chart = self.axis.chart(&label, 100, 40, &paths);
        format!("<span class=\"label\">{label}</span><div class=\"gauge\">{chart}</div>")
    }
}

/// The lane of each attempt: the top one that is free when it begins.
fn lanes(attempts: &[Span]) -> Vec<usize> {
    let mut busy = BinaryHeap::new();
    let mut free = BinaryHeap::new();
    let mut lanes = Vec::new();
    for span in attempts {
        while let Some(&Reverse((end, lane))) = busy.peek()
            && end <= span.started_at
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let lane = free.pop().map_or(busy.len(), |Reverse(lane)| lane);
        busy.push(Reverse((span.ended_at(), lane)));
        lanes.push(lane % MOST_LANES);
    }
    lanes
}
