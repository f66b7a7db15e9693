//! Shows other processes which jobs wait for a reset.

use super::{
    Engine, Session,
    queue::{LaneId, Shown},
};
use crate::{Result, store::Parking};

impl Engine {
    pub(super) fn show_parked(
        &self,
        session: &mut Session,
        lane: LaneId,
        cause: &str,
    ) -> Result<()> {
        let lane = session.queue.lane(lane);
        let specs = lane.specs.len();
        let key = match &lane.shown {
            Some(shown) if shown.cause == cause && shown.specs == specs => return Ok(()),
            Some(shown) => shown.key,
            None => fastrand::i64(..),
        };
        let parking =
            Parking { holder: self.presence.id(), lane: key, batch: session.batch, cause };
        lane.specs.iter().try_for_each(|spec| self.store.park(&parking, *spec))?;
        lane.shown = Some(Shown { key, cause: cause.to_owned(), specs });
        Ok(())
    }

    pub(super) fn show_unparked(&self, session: &mut Session, lane: LaneId) -> Result<()> {
        match session.queue.lane(lane).shown.take() {
            Some(shown) => self.store.unpark(self.presence.id(), shown.key),
            None => Ok(()),
        }
    }
}
