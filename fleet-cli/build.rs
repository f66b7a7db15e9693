//! Links the program at a fixed address on Linux.
//!
//! The loader would otherwise adjust 40,000 pointers at every start, or 200,000 in a build that is
//! not fully optimised. Scripts start it for each job, and the shim for each confined command.

fn main() {
    let var = |name| std::env::var(name).unwrap_or_default();
    let is_static = var("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if var("TARGET").ends_with("-linux-gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
