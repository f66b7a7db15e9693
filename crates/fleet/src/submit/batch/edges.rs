//! Checks what each job's `after` names.

use std::{collections::HashSet, path::Path};

use fleet_core::{
    Access, Hint, Workspace,
    batch::{Graph, LinkError, link},
    text,
};

use super::Batch;
use crate::{Error, Problem, Result, spec::Spec};

/// The most jobs of a cycle that an error names.
const NAMED_OF_CYCLE: usize = 6;

impl Batch {
    /// The edges among its jobs, each of which has the spec that `spec` gives.
    pub(super) fn graph<'a>(&self, spec: impl Fn(usize) -> &'a Spec) -> Result<Graph> {
        if self.after.is_empty() {
            return Ok(Graph::without_edges(self.entries.len()));
        }
        let ids = Vec::from_iter(self.entries.iter().map(|entry| entry.id.as_deref()));
        let after = |job| self.after.get(&job).map_or(&[][..], Vec::as_slice);
        let graph = link(&ids, after).map_err(|error| self.explain(&ids, error))?;
        self.check_workspaces(&graph, spec)?;
        Ok(graph)
    }

    fn explain(&self, ids: &[Option<&str>], error: LinkError) -> Error {
        let (job, message) = match error {
            LinkError::Unknown { job, name } => (job, self.unknown(ids, job, &name)),
            LinkError::Cycle(jobs) => {
                let name = |job: &usize| format!("`{}`", text::clip(ids[*job].unwrap_or(""), 80));
                let mut names = Vec::from_iter(jobs.iter().take(NAMED_OF_CYCLE).map(name));
                if jobs.len() > NAMED_OF_CYCLE {
                    names.push(format!("{} more", jobs.len() - NAMED_OF_CYCLE));
                }
                names.push(name(&jobs[0]));
                (jobs[0], format!("`after` makes a cycle: {}", names.join(" after ")))
            }
            LinkError::TooBroad(job) => {
                let advice = "have each start or end with text that few ids do";
                (job, format!("the patterns in `after` take too long to match; {advice}"))
            }
        };
        Error::Input(message.into()).at(self.place(&self.entries[job]))
    }

    fn unknown(&self, ids: &[Option<&str>], job: usize, name: &str) -> String {
        let name = text::clip(name, 80);
        let others = ids.iter().flatten().copied().filter(|id| Some(*id) != ids[job]);
        let mut message = format!("`after` has `{name}`, which is no job's id");
        if name.contains('*') {
            message = format!("`after` has `{name}`, which matches no other job's id");
        } else if let Some(meant) = text::nearest(&name, others.filter(|id| id.len() <= 80)) {
            return format!("{message}; did you mean `{meant}`?");
        }
        if self.template().is_some() {
            message.push_str("; if the field is data of your own, rename it");
        }
        message
    }

    /// Refuses a job that would not find its parents' changes: those on a branch are not in the
    /// person's tree, and those in that tree are not in a private checkout.
    fn check_workspaces<'a>(&self, graph: &Graph, spec: impl Fn(usize) -> &'a Spec) -> Result<()> {
        // For each node, the trees that it has changes for, and whether those are on a branch.
        let mut changes: Vec<HashSet<(&Path, bool)>> = vec![HashSet::new(); graph.nodes()];
        for node in graph.order() {
            let parents = graph.parents(node);
            if !graph.is_job(node) {
                changes[node] = parents.iter().flat_map(|&job| &changes[job]).copied().collect();
                continue;
            }
            let spec = spec(node);
            if spec.options.repository.is_some() {
                continue;
            }
            let Some(tree) = spec.tree.as_deref() else { continue };
            let is_private = spec.workspace() == Workspace::Worktree;
            let inherits = |kind| parents.iter().any(|&it| changes[it].contains(&(tree, kind)));
            if inherits(!is_private) {
                let problem = if is_private {
                    Problem::new(
                        "the job has a worktree, which would lack what the jobs before it change in \
                         your own tree; give them the same `workspace`",
                    )
                } else {
                    Problem::new("the job would not see the branches of the jobs before it")
                        .hinting(Hint::Workspace(Workspace::Worktree))
                };
                return Err(Error::Input(problem).at(self.place(&self.entries[node])));
            }
            if spec.access() > Access::Read || inherits(is_private) {
                changes[node].insert((tree, is_private));
            }
        }
        Ok(())
    }
}
