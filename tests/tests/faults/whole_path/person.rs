//! Someone who goes on working in the repository.

use super::site::{PASSWORD, Site};

/// All that is theirs. It takes no lock and refreshes no index.
const LOOK: &str = "git for-each-ref refs/heads/main refs/heads/side refs/stash refs/tags
    git stash list --format='%H %gs'
    git ls-files --stage
    cat .git/HEAD .git/logs/HEAD .git/config
    ls .git/hooks
    grep -r --exclude-dir=.git ''";

pub(super) struct Person<'a> {
    site: &'a Site,
    /// How things stood after their last command.
    left: Vec<String>,
    acts: usize,
}

impl<'a> Person<'a> {
    pub(super) fn new(site: &'a Site) -> Self {
        site.write("project/.gitignore", "node_modules\n.env\n");
        site.write("project/.env", format!("PASSWORD={PASSWORD}\n"));
        for file in ["notes", "draft", "work/readme"] {
            site.write(format!("project/{file}"), "first\n");
        }
        site.sh("git init -qb main; git add .; git commit -qm first; git branch side");
        // No check passes with this, so it shows if their files get into a job's.
        site.write("project/draft", "BROKEN\n");
        let mut person = Self { site, left: Vec::new(), acts: 0 };
        person.left = person.look();
        person
    }

    pub(super) fn commit(&mut self) -> bool {
        self.act("echo $ACT > notes; git commit -qm \"Note $ACT\" notes")
    }

    pub(super) fn switch_branch(&mut self) -> bool {
        self.act("if grep -q main .git/HEAD; then git switch -q side; else git switch -q main; fi")
    }

    /// Leaves a staged change and an untracked file too.
    pub(super) fn stash(&mut self) -> bool {
        self.act("git stash -qu; echo BROKEN$ACT > draft; git add draft; echo BROKEN > scrap")
    }

    pub(super) fn collect_garbage(&mut self) -> bool {
        self.act("git gc -q")
    }

    /// git itself says that this may destroy what another process is writing.
    pub(super) fn prune_every_loose_end(&mut self) -> bool {
        self.act("git gc -q --prune=now")
    }

    #[track_caller]
    pub(super) fn finds_all_as_they_left_it(&self) {
        assert_eq!(self.look(), self.left, "the person's checkout or stash was changed");
    }

    /// Says whether the script succeeded. git refuses some work while another git has a lock.
    fn act(&mut self, script: &str) -> bool {
        self.finds_all_as_they_left_it();
        self.acts += 1;
        let mut shell = self.site.command("sh");
        let output =
            shell.args(["-ec", script]).env("ACT", self.acts.to_string()).output().unwrap();
        if !output.status.success() {
            println!("  {script}: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        self.left = self.look();
        output.status.success()
    }

    fn look(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.site.sh(LOOK).lines().map(str::to_owned));
        lines.sort();
        lines
    }
}
