//! How many checks a merge needs, and how it names a commit.

use fleet_core::merge::{Bisection, Stride, subject};

/// Merges `count` changes as a merge does, and gives those that it left out and the checks that it ran.
fn merge(count: usize, bad: &[usize]) -> (Vec<usize>, usize) {
    let all = Vec::from_iter(0..count);
    let (mut left, mut stride, mut found) = (&all[..], Stride::new(count), Vec::new());
    // One is for the base.
    let mut checks = 1;
    let mut passes = |changes: &[usize]| {
        checks += 1;
        changes.iter().all(|change| !bad.contains(change))
    };
    while !left.is_empty() {
        let tried = stride.of(left);
        let passed = passes(tried);
        stride.record(tried.len(), passed);
        let mut settled = tried.len();
        if !passed {
            let mut search = Bisection::new(tried.len());
            while let Some(index) = search.probe() {
                search.record(index, passes(&tried[..=index]));
            }
            found.push(tried[search.culprit()]);
            settled = search.culprit() + 1;
        }
        left = &left[settled..];
    }
    // Each that was left out is tried once more at the end.
    let checks = checks + found.len();
    (found, checks)
}

#[test]
fn five_bad_changes_among_500_cost_at_most_60_checks_wherever_they_are() {
    let places = [0, 1, 2, 30, 63, 124, 126, 200, 249, 251, 320, 375, 440, 498, 499];
    for choice in (0u32..1 << places.len()).filter(|choice| choice.count_ones() == 5) {
        let chosen = (0..places.len()).filter(|bit| choice >> bit & 1 == 1);
        let bad = Vec::from_iter(chosen.map(|bit| places[bit]));
        let (found, checks) = merge(500, &bad);
        assert_eq!(found, bad);
        assert!(checks <= 60, "{checks} checks for {bad:?}");
    }
}

#[test]
fn checks_stay_linear_when_every_change_is_bad() {
    let bad = Vec::from_iter(0..500);
    let (found, checks) = merge(500, &bad);
    assert!(found == bad && checks < 1100, "{checks} checks");
}

#[test]
fn a_subject_is_one_line_that_names_its_row() {
    assert_eq!(subject(Some("src/a.py"), "Move src/a.py over\nNow"), "Move src/a.py over");
    assert_eq!(subject(Some("src/a.py"), "Move this:\nsrc/a.py"), "src/a.py: Move this:");
    assert_eq!(subject(Some("a"), "Make it fast"), "a: Make it fast");
    assert_eq!(subject(Some("x\n\ny\u{1b}"), "Go"), "x  y : Go");
    let long = subject(Some("src/a.py"), &format!("{} src/a.py", "word ".repeat(50)));
    assert!(long.starts_with("src/a.py: word") && long.len() < 110, "{long}");
}
