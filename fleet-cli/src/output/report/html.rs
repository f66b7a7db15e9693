//! The report as one web page, which has no script and asks for nothing.

use std::{borrow::Borrow, collections::HashMap};

use fleet::{
    Report,
    internal::text,
    report::{Diff, Group, Row},
};

use super::{advice, escape::escape, timeline, words};

/// The bytes of diff that a page holds.
pub(crate) const DIFF_BYTES: usize = 2 << 20;
/// The rows that a list shows.
const MOST_ROWS: usize = 2000;
const MOST_CASES: usize = 200;
/// The cases of a group that show before it is unfolded.
const OPEN_CASES: usize = 3;
const MOST_ROWS_IN_CASE: usize = 20;
/// Should any text get through as markup, it could still neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";
/// The id and the colour of each of [`words::counts`].
const PARTS: [&str; 5] = ["needs", "landed", "done", "unchanged", "pending"];

type Diffs = HashMap<String, Diff>;

/// The rows whose diffs the page can show, with those that matter most first.
pub(crate) fn rows_on_page(report: &Report) -> Vec<&Row> {
    let cases =
        report.needs_you.iter().flat_map(|it| words::cases(it).into_iter().take(MOST_CASES));
    let needy = cases.flat_map(|case| case.rows.into_iter().take(MOST_ROWS_IN_CASE));
    let listed = [&report.landed, &report.done].map(|rows| rows.iter().take(MOST_ROWS));
    needy.chain(listed.into_iter().flatten()).collect()
}

pub(crate) fn html(report: &Report, diffs: &Diffs) -> String {
    let mut page = Page { report, diffs, html: String::new() };
    page.header();
    page.needs_you();
    page.lists();
    page.figures();
    page.footer();
    let title = escape(&format!("{}: {}", words::title(report), words::headline(report)));
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\"><title>{title}</title>\n<style>\n{}</style></head>\n\
         <body><main>\n{}</main></body></html>\n",
        include_str!("page.css"),
        page.html
    )
}

struct Page<'a> {
    report: &'a Report,
    diffs: &'a Diffs,
    html: String,
}

impl Page<'_> {
    fn add(&mut self, markup: impl AsRef<str>) {
        self.html.extend([markup.as_ref(), "\n"]);
    }

    fn header(&mut self) {
        let report = self.report;
        self.add(format!(
            "<header><p class=\"kicker\">fleet report · {}</p><h1>{}</h1><p class=\"soft\">{}</p>",
            text::count(report.jobs, "job"),
            escape(words::title(report)),
            escape(&words::period(report)),
        ));
        let mut bar = String::new();
        let mut tiles = String::new();
        for ((count, what), part) in words::counts(report).into_iter().zip(PARTS) {
            if count > 0 {
                bar += &format!("<i class=\"{part}\" style=\"flex-grow:{count}\"></i>");
                tiles += &format!("<a class=\"{part}\" href=\"#{part}\"><b>{count}</b> {what}</a>");
            }
        }
        self.add(format!("<nav>{tiles}</nav><div class=\"share\">{bar}</div></header>"));
    }

    fn needs_you(&mut self) {
        let report = self.report;
        let merge_error = report.merge.as_ref().and_then(|merge| merge.error.as_ref());
        if report.needs_you.is_empty() && merge_error.is_none() {
            return;
        }
        self.add("<section id=\"needs\"><h2>Needs you</h2>");
        if let Some(error) = merge_error {
            self.add("<article class=\"card group\"><h3>The merge ended early</h3>");
            self.add(format!("<pre class=\"said\">{}</pre>", escape(&error.message)));
            self.command(&advice::merge(report));
            self.add("</article>");
        }
        for group in &report.needs_you {
            self.group(group);
        }
        self.add("</section>");
    }

    fn group(&mut self, group: &Group) {
        self.add(format!(
            "<article class=\"card group\"><h3>{} <span class=\"count\">{}</span></h3><p class=\"soft\">{}</p>",
            escape(&advice::title(group)),
            group.rows.len(),
            with_code(&advice::sentence(self.report, group)),
        ));
        let cases = words::cases(group);
        let rows_from = |place| cases.iter().skip(place).map(|it| it.rows.len()).sum::<usize>();
        for (place, case) in cases.iter().take(MOST_CASES).enumerate() {
            if place == OPEN_CASES {
                let count = rows_from(place);
                self.add(format!("<details class=\"fold\"><summary>{count} more</summary>"));
            }
            self.add("<div class=\"case\">");
            let shown = &case.rows[..case.rows.len().min(MOST_ROWS_IN_CASE)];
            for row in shown {
                self.row(row, "");
            }
            self.more(case.rows.len() - shown.len());
            if !case.text.is_empty() {
                self.add(format!("<pre class=\"said\">{}</pre>", escape(&case.text)));
            }
            if advice::is_for_each_row(group) {
                self.command(&advice::command(self.report, group, shown));
            }
            self.add("</div>");
        }
        self.more(rows_from(MOST_CASES));
        if cases.len() > OPEN_CASES {
            self.add("</details>");
        }
        if !advice::is_for_each_row(group) {
            self.command(&advice::command(self.report, group, &group.rows));
        }
        self.add("</article>");
    }

    fn lists(&mut self) {
        let report = self.report;
        if let Some(merge) = &report.merge {
            let title = format!(
                "Landed on <code>{}</code>{}",
                escape(&merge.branch),
                words::fate_of_branch(merge)
            );
            self.list("landed", &title, &report.landed, |_| "");
        }
        let (work, answers) = words::work_and_answers(report);
        if !work.is_empty() {
            self.list("done", "To merge", &work, |_| "");
            self.command(&advice::merge(report));
        }
        let id = if work.is_empty() { "done" } else { "answers" };
        self.list(id, "Done", &answers, |row| &row.evidence);
        self.list("unchanged", "Changed nothing", &report.unchanged, |row| &row.evidence);
        self.list("pending", "Still to end", &report.pending, |row| row.state.as_str());
    }

    fn list(&mut self, id: &str, title: &str, rows: &[impl Borrow<Row>], remark: fn(&Row) -> &str) {
        if rows.is_empty() {
            return;
        }
        self.add(format!(
            "<section id=\"{id}\"><h2>{title} <span class=\"count\">{}</span></h2>\
             <div class=\"card list\" tabindex=\"0\">",
            rows.len()
        ));
        for row in rows.iter().take(MOST_ROWS).map(Borrow::borrow) {
            self.row(row, remark(row));
        }
        self.more(rows.len().saturating_sub(MOST_ROWS));
        self.add("</div></section>");
    }

    /// A line that opens to show the row's diff, if there is one.
    fn row(&mut self, row: &Row, remark: &str) {
        let mut line = format!("<code class=\"name\">{}</code>", escape(&row.name));
        for effort in words::effort(row) {
            line += &format!("<span class=\"tag\">{effort}</span>");
        }
        line += &format!("<span class=\"remark\">{}</span>", escape(remark));
        let diff = self.diffs.get(&row.job);
        if let Some(Diff { added, removed, .. }) = diff {
            line +=
                &format!("<span class=\"stat\"><ins>+{added}</ins> <del>−{removed}</del></span>");
        }
        let by = Vec::from_iter(row.account.iter().chain(&row.model).map(|name| escape(name)));
        line += &format!("<span class=\"by\">{}</span>", by.join(" · "));
        line += &format!("<code class=\"job\">{}</code>", escape(&row.job));
        match diff {
            Some(diff) => self.add(format!(
                "<details><summary class=\"row\">{line}</summary>{}</details>",
                patch(diff, row)
            )),
            None => self.add(format!("<div class=\"row\">{line}</div>")),
        }
    }

    fn more(&mut self, rows: usize) {
        if rows > 0 {
            self.add(format!(
                "<p class=\"more\">and {rows} more, which <code>--json</code> lists</p>"
            ));
        }
    }

    fn command(&mut self, command: &str) {
        self.add(format!("<pre class=\"command\">{}</pre>", escape(command)));
    }

    fn figures(&mut self) {
        let report = self.report;
        if !report.models.is_empty() {
            let rows = report.models.iter().map(words::model_cells);
            self.table("Pass rates", words::waste(report), &words::MODEL_COLUMNS, rows);
        }
        if !report.accounts.is_empty() {
            let rows = report.accounts.iter().map(words::account_cells);
            self.table("Quota and money", None, &words::ACCOUNT_COLUMNS, rows);
            self.add(timeline::section(report));
        }
    }

    fn table(
        &mut self,
        title: &str,
        remark: Option<String>,
        header: &[&str],
        rows: impl Iterator<Item = Vec<String>>,
    ) {
        let remark = remark.map(|text| format!("<p>{}</p>", escape(&text))).unwrap_or_default();
        self.add(format!(
            "<section><h2>{title}</h2>{remark}<div class=\"card figures\"><table><thead><tr>"
        ));
        self.add(String::from_iter(header.iter().map(|name| format!("<th>{name}</th>"))));
        self.add("</tr></thead><tbody>");
        for row in rows {
            let cells = row.iter().map(|cell| format!("<td>{}</td>", escape(cell)));
            self.add(format!("<tr>{}</tr>", String::from_iter(cells)));
        }
        self.add("</tbody></table></div></section>");
    }

    fn footer(&mut self) {
        let has_work = |row: &&Row| row.commit.is_some() || row.branch.is_some();
        let shown = self.diffs.len();
        let all = self.report.rows().filter(has_work).count();
        if shown < all {
            self.add(format!(
                "<footer>This page has the diffs of {shown} of {}: at most {} MB, and only of work that is \
                 still in the repository. <code>fleet show JOB --diff</code> shows any one.</footer>",
                text::count(all, "job"),
                DIFF_BYTES >> 20,
            ));
        }
    }
}

fn patch(diff: &Diff, row: &Row) -> String {
    let mut html = "<pre class=\"diff\">".to_owned();
    let mut is_in_hunk = false;
    for line in diff.patch.lines() {
        let tag = match line.as_bytes().first() {
            _ if line.starts_with("diff ") => {
                is_in_hunk = false;
                "b"
            }
            Some(b'@') => {
                is_in_hunk = true;
                "i"
            }
            Some(b'+') if is_in_hunk => "ins",
            Some(b'-') if is_in_hunk => "del",
            // These only repeat the line that names the files.
            Some(b'+' | b'-' | b'i') if !is_in_hunk => continue,
            _ => "span",
        };
        html += &format!("<{tag}>{}</{tag}>", escape(line));
    }
    if diff.lines_cut > 0 {
        let cut = text::count(diff.lines_cut, "more line");
        let job = escape(&row.job);
        html += &format!("<i>… {cut}, which `fleet show {job} --diff` shows</i>");
    }
    html + "</pre>"
}

/// One of fleet's own sentences, with what it has in backticks as code.
fn with_code(sentence: &str) -> String {
    let part = |(place, part): (usize, &str)| match place % 2 {
        0 => escape(part),
        _ => format!("<code>{}</code>", escape(part)),
    };
    sentence.split('`').enumerate().map(part).collect()
}
