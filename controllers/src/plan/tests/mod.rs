//! Tests that drive the planner as a whole.

mod crashes;
mod ownership;
mod stored_format;
mod world;
