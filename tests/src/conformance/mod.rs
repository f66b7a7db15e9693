//! One suite that holds every adapter to what its capabilities declare.
//!
//! A vendor supplies a function from an [`Account`] to a [`Rig`], and names it in
//! [`conformance!`](crate::conformance!). Its program must obey the [script](crate::script), refuse
//! [`UNKNOWN_MODEL`](crate::model::UNKNOWN_MODEL), and act out the account's `Limit` and `Auth`.

pub mod access;
pub mod answers;
pub mod commands;
pub mod endings;
pub mod options;
mod rig;

pub use rig::{Rig, Run};

use crate::model::Account;

/// Makes a rig whose account is in the given state.
pub type Setup = fn(Account) -> Rig;

/// Makes a test of each case, in a module `conformance`. Attributes go on every test.
///
/// `conformance!(rig)`, or `conformance!(#[ignore = "needs tests/lab.sh"] rig)`.
#[macro_export]
macro_rules! conformance {
    ($(#[$attribute:meta])* $setup:path) => {
        mod conformance {
            use super::*;
            $crate::conformance!(@cases [$(#[$attribute])*] $setup;
                answers::answers
                answers::streams_each_piece_once
                answers::takes_any_prompt_as_text
                answers::does_not_mistake_words_for_a_limit
                answers::resumes
                answers::counts_each_turn_alone
                answers::keeps_jobs_apart
                access::read_reads_and_changes_nothing
                access::edit_stays_in_the_workspace
                access::full_runs_any_command
                access::grants_end_with_their_job
                access::denied_paths_stay_unread
                commands::commands_write_only_in_their_folder
                commands::commands_read_no_key
                commands::commands_connect_only_with_the_network
                commands::a_missing_shim_is_no_shell
                endings::times_out
                endings::reports_a_limit
                endings::reports_a_bad_login
                endings::reports_an_unknown_model
                options::passes_system_text
                options::answers_to_a_schema
                options::keeps_to_a_tool_list
                options::offers_exactly_the_mcp_servers
                options::gives_commands_the_variables
            );
            $crate::conformance!(@cases [#[cfg(target_os = "linux")] $(#[$attribute])*] $setup;
                endings::stops_with_its_commands
                endings::leaves_nothing_running
                endings::keeps_text_out_of_argv
            );
        }
    };
    (@cases $attributes:tt $setup:path; $($group:ident::$case:ident)+) => {
        $($crate::conformance!(@case $attributes $setup; $group $case);)+
    };
    (@case [$($attribute:tt)*] $setup:path; $group:ident $case:ident) => {
        $($attribute)*
        #[tokio::test]
        async fn $case() {
            $crate::conformance::$group::$case($setup).await;
        }
    };
}
