//! End-to-end tests and benchmarks of the osimage binary
