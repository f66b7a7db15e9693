//! Merging a batch, showing a job's work and pruning it, through the binary and on real repositories.
#![cfg(unix)]

mod checks;
mod crashes;
mod landing;
mod library;
mod mid_step;
mod neighbours;
mod pruning;
mod repairs;
mod support;
