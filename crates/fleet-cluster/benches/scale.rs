//! How a batch's rate grows from one worker to three. Run it with `tests/cluster.sh --bench`.

#[cfg(unix)]
#[allow(dead_code)]
#[path = "../tests/cluster/rig.rs"]
mod rig;

#[cfg(unix)]
fn main() {
    const JOBS: usize = 120;
    const SLOTS: usize = 4;
    const JOB_SECONDS: f64 = 2.0;
    const AIM: f64 = 2.7;

    let server = rig::Server::durable();
    println!(
        "{JOBS} jobs of {JOB_SECONDS} s, {SLOTS} slots a worker, from submitting to the last outcome\n"
    );
    println!("| Workers | Time | Jobs a second | Overhead per job |\n| --- | --- | --- | --- |");
    let [one, three] = [1, 3].map(|workers| {
        let cluster = rig::Cluster::on(&server);
        let machine = |n| cluster.machine(&format!("worker-{n}"), &format!("slots = {SLOTS}"));
        let machines = Vec::from_iter((0..workers).map(machine));
        let _workers = Vec::from_iter(machines.iter().map(|machine| machine.worker(&[])));
        let submitter = cluster.submitter();
        submitter.jobs(vec![format!("SLEEP {JOB_SECONDS}"); JOBS]);

        let started = std::time::Instant::now();
        assert_eq!(submitter.batch(&[]).ok().lines().len(), JOBS);
        let seconds = started.elapsed().as_secs_f64();
        let rate = JOBS as f64 / seconds;
        // The time for which a job keeps a slot from other jobs, beyond its own.
        let overhead = ((workers * SLOTS) as f64 / rate - JOB_SECONDS) * 1e3;
        println!("| {workers} | {seconds:.1} s | {rate:.2} | {overhead:.0} ms |");
        rate
    });
    println!("\nThree workers reach {:.2} times the rate of one; the aim is {AIM}.", three / one);
    assert!(three / one >= AIM, "the aim was missed");
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this benchmark needs a Unix system");
}
