//! Benchmarks and the scheduling simulator.
