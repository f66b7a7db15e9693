//! How a quota window is drawn, wherever that is.

use fleet::Window;

/// A window as a bar.
pub(crate) struct Gauge {
    /// How many of the bar's cells are filled, and how many are not.
    pub(crate) filled: usize,
    pub(crate) empty: usize,
    /// Rounded down, so that only a full window reads 100%.
    pub(crate) percent: f64,
}

impl Gauge {
    pub(crate) fn new(window: &Window, width: usize) -> Self {
        let filled = ((window.used_percent / 100.0 * width as f64).round() as usize).min(width);
        Self { filled, empty: width - filled, percent: window.used_percent.floor() }
    }

    /// The colour for a window that has room, for one that is filling, or for one nearly full.
    pub(crate) fn colour<C>(&self, [roomy, filling, nearly_full]: [C; 3]) -> C {
        match self.percent {
            90.0.. => nearly_full,
            70.0.. => filling,
            _ => roomy,
        }
    }
}
