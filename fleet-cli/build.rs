//! Links the program of the `release` profile at a fixed address on Linux.
//!
//! Most of that build is unoptimised, which leaves it some 200,000 pointers that the loader would
//! otherwise adjust at every start. That takes as long as all the rest of starting.

fn main() {
    let var = |name| std::env::var(name).unwrap_or_default();
    let is_quick_build = var("PROFILE") == "release" && var("OPT_LEVEL") == "0";
    let is_static = var("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_quick_build && var("TARGET").ends_with("-linux-gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
