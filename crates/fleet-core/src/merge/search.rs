//! Finds the few changes among many that fail a check, in few runs of it.

/// How many changes to try together. It halves after a failure and doubles after a pass, so a rare
/// bad change costs one bisection, and a batch that is all bad costs about one check a change.
#[derive(Clone, Copy, Debug)]
pub struct Stride(usize);

impl Stride {
    /// It begins with all the `changes`, since most often they pass.
    pub fn new(changes: usize) -> Self {
        Self(changes.max(1))
    }

    /// The changes to try next, out of those that are `left`.
    pub fn of<T>(self, left: &[T]) -> &[T] {
        &left[..self.0.min(left.len())]
    }

    /// Takes in whether the `tried` changes passed together.
    pub fn record(&mut self, tried: usize, passed: bool) {
        self.0 = if passed { tried * 2 } else { tried / 2 }.max(1);
    }
}

/// A search along a line of commits, for one that fails although the one before it passes.
#[derive(Clone, Copy, Debug)]
pub struct Bisection {
    /// How many commits are known to pass together.
    passing: usize,
    failing: usize,
}

impl Bisection {
    /// The check is known to pass with none of the `commits`, and not with all.
    pub fn new(commits: usize) -> Self {
        Self { passing: 0, failing: commits }
    }

    /// The index of the commit to check next. It is `None` once the search is over.
    pub fn probe(self) -> Option<usize> {
        (self.failing - self.passing > 1).then(|| self.passing.midpoint(self.failing) - 1)
    }

    /// Takes in the result for the commit at `index`.
    pub fn record(&mut self, index: usize, passed: bool) {
        if passed {
            self.passing = index + 1;
        } else {
            self.failing = index + 1;
        }
    }

    /// The index of the commit that was found. The one before it has passed.
    pub fn culprit(self) -> usize {
        self.passing
    }
}
