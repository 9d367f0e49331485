//! Small policies for many agents in each frame. Each agent has one row of every input and output.
//!
//! The names are cervo's wherever it has the same thing. [`Inferer::infer_batch`] takes and gives maps, as cervo does.
//! [`Inferer::push`] and [`Inferer::execute`] borrow instead, and allocate nothing. A [`Runtime`] runs many inferers
//! within the time that a frame can spare.

mod builder;
mod inferer;
mod noise;
mod rows;
mod runtime;

pub use builder::{InfererBuilder, builder};
pub use inferer::Inferer;
pub use noise::Noise;
pub use rows::{Response, Results, State};
pub use runtime::{BrainId, Outcome, Runtime};

/// Any number that the caller chooses.
pub type AgentId = u64;
