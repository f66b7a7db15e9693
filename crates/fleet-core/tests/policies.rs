//! What a rerun keeps, and what counts as wider.

use std::time::Duration;

use fleet_core::{
    Access::{Edit, Full, Read},
    Budget, Grant, Job, ToolName, Workspace,
    batch::{
        Fate::{Continued, Kept, Repeated},
        Past,
        Rerun::{Continue, Fresh, RetryFailed},
    },
    permissions::{Excess, excesses},
};

#[test]
fn what_a_rerun_keeps() {
    let answered = |access| Past { is_ok: true, access, has_changed_files: false };
    let edited = Past { has_changed_files: true, ..answered(Edit) };
    let failed = Past { is_ok: false, ..answered(Read) };
    let table = [
        (Continue, answered(Read), Read, Kept),
        (Continue, answered(Edit), Read, Kept),
        (Continue, answered(Read), Edit, Repeated),
        (Continue, answered(Edit), Full, Repeated),
        (Continue, edited, Full, Kept),
        (Continue, failed, Read, Kept),
        (Continue, failed, Edit, Continued),
        (RetryFailed, failed, Read, Continued),
        (RetryFailed, answered(Read), Read, Kept),
        (Fresh, edited, Edit, Repeated),
    ];
    for (rerun, past, access, fate) in table {
        assert_eq!(rerun.fate(past, access), fate, "{rerun:?} {past:?} {access}");
    }
}

#[test]
fn each_option_is_wider_in_one_direction() {
    let job = Job::default;
    let table = [
        (job().access(Edit), job(), Excess::Access(Edit)),
        (job().grant(Grant::Push), job().grant(Grant::Commit), Excess::Grant(Grant::Push)),
        (job().access(Edit).network(true), job().access(Edit), Excess::Network),
        (job(), job().tools([ToolName::Read]), Excess::Tools),
        (job().tools([ToolName::Read]), job().tools([]), Excess::Tools),
        (job().mcp(["a", "b"]), job().mcp(["a"]), Excess::Mcp(Some("b".into()))),
        (job().setup("make"), job(), Excess::Setup),
        (job().copy([".env"]), job(), Excess::Copy),
        (job(), job().protect(["tests"]), Excess::Protect),
        (job(), job().review("Be strict"), Excess::Review),
        (job(), job().repairs(1), Excess::Repairs),
        (job().repository("url"), job(), Excess::Repository),
        (
            job().workspace(Workspace::Shared),
            job().workspace(Workspace::Worktree),
            Excess::Workspace,
        ),
        (job().ceiling(90.0), job().ceiling(50.0), Excess::Ceiling),
        (job().budget(Budget::Usd(2.0)), job().budget(Budget::Usd(1.0)), Excess::Budget),
        (job(), job().timeout(Duration::from_secs(1)), Excess::Timeout),
    ];
    for (wide, narrow, excess) in table {
        assert_eq!(excesses(&narrow.options, &wide.options), [], "{excess:?}");
        assert_eq!(excesses(&wide.options, &wide.options), [], "{excess:?}");
        assert_eq!(excesses(&wide.options, &narrow.options), [excess]);
    }
}
