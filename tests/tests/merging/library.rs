//! The same through the public API.

use fleet::{Access, Batch, Fleet, Job, Landing, MergeRequest, Prune, Workspace};

use crate::support::{KEEP_BOTH, Project, RIVALS};

#[tokio::test]
async fn a_program_merges_a_batch_from_any_task() {
    let project = Project::new();
    project.repairs_with(KEEP_BOTH);
    let fleet = Fleet::builder().host(project.confining_host()).config().unwrap().build().unwrap();
    let apart =
        Job::default().cwd(project.project()).access(Access::Full).workspace(Workspace::Worktree);
    let batch = Batch::new(RIVALS.map(|(id, script)| Job::new(script).id(id)));
    let batch = batch.name("work").options(apart.options);
    assert!(fleet.check_merge(&batch, "main").await.unwrap_err().is_refusal());

    let mut run = fleet.batch(batch).await.unwrap();
    let merging = tokio::spawn(async move { run.merge(MergeRequest::new("all").repairs(0)).await });
    assert_eq!(merging.await.unwrap().unwrap().left_out().count(), 1);

    let merge = fleet.merge("work", "all").await.unwrap();
    assert!(merge.is_complete());
    assert_eq!(merge.rows[1].landing, Landing::Landed { commit: project.sh("git rev-parse all") });
    assert!(fleet.diff(&merge.rows[1].job).await.unwrap().ends_with(" a\n+b\n"));
    assert_eq!(fleet.last_merge("work").await.unwrap(), Some(merge));
    assert_eq!(fleet.prune_with(Prune::only("work")).await.unwrap().branches.len(), 2);
}
