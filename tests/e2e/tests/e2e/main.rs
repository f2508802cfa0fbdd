//! The `osimage` binary against a real API server, Keystone and Glance.

mod cli;
mod current;
mod faults;
mod manual;
mod observability;
mod scale;
