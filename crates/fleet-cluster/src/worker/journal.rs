//! Adds what happens on this worker to a job's trail.

use fleet::{Event, Outcome, internal::Trace};

use crate::protocol::{Leg, LocalJob, Order, Summary, Trail};

/// Events are folded into the history this many at a time, so that speech stays in one piece.
const FOLD_AT: usize = 2000;

pub(super) struct Journal {
    order: Order,
    unfolded: Vec<Event>,
}

impl Journal {
    pub(super) fn new(order: Order) -> Self {
        Self { order, unfolded: Vec::new() }
    }

    /// Opens a leg, in place of an earlier one that it continues.
    pub(super) fn begin(&mut self, local: LocalJob) {
        self.order.trail.is_narrowed = false;
        let legs = &mut self.order.trail.legs;
        legs.retain(|leg| leg.local != local);
        legs.push(Leg { local, summary: None });
    }

    pub(super) fn record(&mut self, event: Event) {
        if !matches!(event, Event::Text { .. } | Event::Tool(_)) {
            return;
        }
        let Order { task, trail, .. } = &mut self.order;
        if !std::mem::replace(&mut trail.under_way, true) {
            trail.history.asked(&task.prompt);
        }
        self.unfolded.push(event);
        if self.unfolded.len() == FOLD_AT {
            trail.history.happened(&std::mem::take(&mut self.unfolded));
        }
    }

    /// Closes the leg that was opened last.
    pub(super) fn end(&mut self, outcome: &Outcome, trace: Trace) {
        if let Some(leg) = self.order.trail.legs.last_mut() {
            leg.summary = Some(Summary::new(outcome, trace));
        }
    }

    /// The trail as it is now.
    pub(super) fn trail(&self) -> Trail {
        let mut trail = self.order.trail.clone();
        trail.history.happened(&self.unfolded);
        trail
    }

    pub(super) fn into_order(self) -> Order {
        Order { trail: self.trail(), ..self.order }
    }
}
