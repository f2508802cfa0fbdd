//! Tests that drive the planner as a whole.

mod crashes;
mod following;
mod ownership;
mod stored_format;
mod world;
