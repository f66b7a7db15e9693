//! Reads the quota of the Cursor CLI's own login. It opens no store, and runs no job.

use std::time::Duration;

use fleet::vendors::Cursor;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), fleet::Failure> {
    let report = Cursor::default().read_quota(Duration::from_secs(5)).await?;
    for window in &report.quota.windows {
        println!("{}: {}% used", window.label, window.used_percent);
    }
    println!("room for gpt-5.2: {}", report.has_room("gpt-5.2"));
    println!("{:#?}", report.raw.get("GetCurrentPeriodUsage"));
    Ok(())
}
