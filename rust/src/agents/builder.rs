use std::ptr::null_mut;

use super::{Inferer, Noise};
use crate::error::check;
use crate::text::Strings;
use crate::{ContextOptions, Engine, Result, sys};

/// Starts to make inferers, which share the engine's weights and give the same answers within rounding.
pub fn builder(engine: &Engine) -> InfererBuilder {
    let (context, sizes, noise, state) = Default::default();
    InfererBuilder {
        engine: engine.clone(),
        context,
        capacity: 0,
        batching: 0,
        sizes,
        noise,
        state,
        flags: 0,
    }
}

/// Chooses how an inferer splits a batch into runs.
#[derive(Clone)]
#[must_use]
pub struct InfererBuilder {
    pub(super) engine: Engine,
    context: ContextOptions,
    capacity: usize,
    batching: u64,
    sizes: Vec<usize>,
    pub(super) noise: Vec<(String, Noise)>,
    pub(super) state: Vec<(String, String)>,
    pub(super) flags: u64,
}

impl InfererBuilder {
    /// For each run; by default, the cores available.
    pub fn threads(self, threads: usize) -> Self {
        Self { context: self.context.threads(threads), ..self }
    }

    /// Takes the memory for this many rows at once.
    pub fn capacity(self, rows: usize) -> Self {
        Self { capacity: rows, ..self }
    }

    /// Runs one row at a time.
    pub fn build_basic(&self) -> Result<Inferer> {
        self.batched(sys::PLANISH_BATCHING_BASIC, &[])
    }

    /// Splits a batch into runs of these sizes or of 1.
    pub fn build_fixed(&self, sizes: &[usize]) -> Result<Inferer> {
        self.batched(sys::PLANISH_BATCHING_FIXED, sizes)
    }

    /// Runs each batch whole. These sizes are prepared at once, and others when they are first seen.
    pub fn build_memoizing(&self, preloaded_sizes: &[usize]) -> Result<Inferer> {
        self.batched(sys::PLANISH_BATCHING_MEMOIZING, preloaded_sizes)
    }

    /// Splits a batch into sizes that are chosen for the model.
    pub fn build_dynamic(&self) -> Result<Inferer> {
        self.batched(sys::PLANISH_BATCHING_DYNAMIC, &[])
    }

    fn batched(&self, batching: u64, sizes: &[usize]) -> Result<Inferer> {
        Self { batching, sizes: sizes.into(), ..self.clone() }.build()
    }

    pub(super) fn build(self) -> Result<Inferer> {
        let mut strings = Strings::default();
        let state = strings.add_pairs(&self.state)?;
        let noise = self.noise.iter().map(|(input, noise)| Ok(noise.raw(strings.add(input)?)));
        let noise = noise.collect::<Result<Vec<_>>>()?;
        let mut raw = null_mut();
        self.context.with_raw(|context| {
            let options = sys::PlanishInfererOptions {
                struct_size: size_of::<sys::PlanishInfererOptions>(),
                batching: self.batching,
                sizes: self.sizes.as_ptr(),
                size_count: self.sizes.len(),
                noise: noise.as_ptr(),
                noise_count: noise.len(),
                state: state.as_ptr(),
                state_count: state.len(),
                capacity: self.capacity,
                context,
                flags: self.flags,
            };
            // SAFETY: the options outlive the call, and the inferer keeps the generators of noise.
            unsafe { check(sys::planish_inferer_new(self.engine.raw(), &options, &mut raw)) }
        })?;
        // SAFETY: it has just been made from `self`.
        Ok(unsafe { Inferer::from_raw(raw, self) })
    }
}
