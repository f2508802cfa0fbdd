//! The data that goes into the planner and comes out of it.

mod action;
mod activity;
mod attempt;
mod content;
mod desired;
mod failure;
mod inventory;
mod leader;
mod observed;
mod outcome;
mod phase;
mod rollout;
mod scope;
mod signature;
mod stamp;

pub use action::{Action, Annotation, Edit, Promotion, Removal};
pub use activity::{Activity, Stage};
pub use attempt::{Attempt, BadFile, Cause, FileVersion, Load, LoadError, Opened, Receipt};
pub use content::{Content, Entry, ListedFile, Method, Release, Version, derive_id};
pub use desired::{Desired, Filter, Intent, Kind, Leaving, Owner, Record, Resource};
pub use failure::{Area, Failure, Reason};
pub use inventory::{Inventory, StampedImage};
pub use leader::{Chain, Leader, LeaderImage};
pub use observed::{Observe, Observed, Share};
pub use outcome::{ImageSummary, LastError, ObjectState, Outcome, Polls, Provenance, ReconcileResult, Wait};
pub use phase::{Phase, is_copying};
pub use rollout::{Gate, Retention, Rollout};
pub use scope::{parse_scope_name, scope_name};
pub use signature::Signature;
pub use stamp::{Marking, Stamp};
