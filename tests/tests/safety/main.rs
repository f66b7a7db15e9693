//! Workspaces, guards, structured answers and budgets, through the binary and on real repositories.
#![cfg(unix)]

mod budgets;
mod changes;
mod checkouts;
mod continuing;
mod cost;
mod guards;
mod neighbours;
mod options;
mod planted;
mod project;
mod pushes;
mod repositories;
mod schema;
mod setup;
mod site;
mod workspaces;
mod worktrees;
