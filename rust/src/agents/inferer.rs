use std::collections::HashMap;
use std::ptr::null;

use super::rows::arrange;
use super::{AgentId, InfererBuilder, Noise, Response, Results, State};
use crate::error::check;
use crate::model::Signature;
use crate::{Engine, Key, Result, Tensor, TensorInfo, sys};

/// Runs a policy on a batch of rows. It has one caller at a time, on any thread.
///
/// Each `with_` method hides an input from the caller. It gives a new inferer, which knows no agents yet.
pub struct Inferer {
    pub(super) raw: *mut sys::PlanishInferer,
    recipe: InfererBuilder,
    pub(super) signature: Signature,
    /// The row that is being pushed.
    pub(super) fields: Vec<sys::PlanishTensor>,
}

// SAFETY: an inferer belongs to no thread, and its generators of noise are `Send`.
unsafe impl Send for Inferer {}
// SAFETY: every call into the library takes `&mut self`.
unsafe impl Sync for Inferer {}

impl Inferer {
    /// # Safety
    /// It must be ours to free, and have been made from this recipe.
    pub(super) unsafe fn from_raw(raw: *mut sys::PlanishInferer, recipe: InfererBuilder) -> Self {
        // SAFETY: the caller's promise.
        let signature = unsafe { Signature::copy_of(sys::planish_inferer_signature(raw)) };
        Self { raw, recipe, fields: vec![Default::default(); signature.inputs.len()], signature }
    }

    /// Fills an input with standard normal noise.
    pub fn with_default_epsilon(self, input: &str) -> Result<Self> {
        self.with_epsilon(Noise::default(), input)
    }

    /// Fills an input with this noise.
    pub fn with_epsilon(self, noise: Noise, input: &str) -> Result<Self> {
        self.changed(|recipe| recipe.noise.push((input.into(), noise)))
    }

    /// Keeps each of these inputs for each agent. The output beside it gives its next value, and is hidden too.
    pub fn with_state(self, pairs: &[(&str, &str)]) -> Result<Self> {
        self.changed(|recipe| {
            recipe.state.extend(pairs.iter().map(|&(input, output)| (input.into(), output.into())))
        })
    }

    /// The same for the pairs whose names say so, such as `h_in` and `h_out`. It is cervo's `RecurrentTracker`.
    pub fn with_recurrent_tracker(self) -> Result<Self> {
        self.changed(|recipe| recipe.flags |= sys::PLANISH_INFERER_FIND_STATE)
    }

    /// Of one row, without what is hidden.
    pub fn input_shapes(&self) -> &[TensorInfo] {
        &self.signature.inputs
    }

    /// Of one row, without what is hidden.
    pub fn output_shapes(&self) -> &[TensorInfo] {
        &self.signature.outputs
    }

    /// Sets the agent's step to 0 and its state to zeros. With state, it must come before the agent's first row.
    pub fn begin_agent(&mut self, agent: AgentId) -> Result<()> {
        // SAFETY: the handle is valid.
        unsafe { check(sys::planish_inferer_begin_agent(self.raw, agent)) }
    }

    /// Forgets the agent, and drops any row of it that is queued.
    pub fn end_agent(&mut self, agent: AgentId) -> Result<()> {
        // SAFETY: as above.
        unsafe { check(sys::planish_inferer_end_agent(self.raw, agent)) }
    }

    /// Goes on with another model that has the same inputs and outputs. Agents and queued rows stay.
    pub fn swap_model(&mut self, engine: &Engine) -> Result<()> {
        // SAFETY: both handles are valid.
        unsafe { check(sys::planish_inferer_swap_model(self.raw, engine.raw())) }?;
        self.recipe.engine = engine.clone();
        Ok(())
    }

    /// Copies one agent's row into the batch: a slice for each input.
    #[inline]
    pub fn push<'a>(
        &mut self,
        agent: AgentId,
        row: impl IntoIterator<Item = (impl Key, impl Into<Tensor<'a>>)>,
    ) -> Result<()> {
        arrange(row, &self.signature.inputs, &mut self.fields)?;
        // SAFETY: the fields outlive the call.
        unsafe { check(sys::planish_inferer_push(self.raw, agent, self.fields.as_ptr(), self.fields.len())) }
    }

    /// Runs the batch and empties it. If it fails, the batch stays, and no agent's state or step advances.
    #[inline]
    pub fn execute(&mut self) -> Result<Results<'_>> {
        let mut results = null();
        // SAFETY: the results last until the next call, which takes another `&mut self`.
        unsafe {
            let outcome = check(sys::planish_inferer_execute(self.raw, &mut results));
            self.resume_panics();
            outcome.map(|()| Results::from_raw(&*results, &self.signature.outputs))
        }
    }

    /// Empties the batch without running it.
    pub fn clear(&mut self) -> Result<()> {
        // SAFETY: the handle is valid.
        unsafe { check(sys::planish_inferer_clear(self.raw)) }
    }

    /// Runs these agents, in place of any rows that were pushed.
    pub fn infer_batch(&mut self, batch: HashMap<AgentId, State>) -> Result<HashMap<AgentId, Response<'_>>> {
        self.clear()?;
        for (&agent, state) in &batch {
            self.push(agent, state)?;
        }
        self.execute()?.to_responses()
    }

    /// Runs one row, as agent 0.
    pub fn infer_single(&mut self, state: State) -> Result<Response<'_>> {
        Ok(self.infer_batch(HashMap::from([(0, state)]))?.remove(&0).unwrap_or_default())
    }

    #[inline]
    pub(super) fn resume_panics(&self) {
        self.recipe.noise.iter().for_each(|(_, noise)| noise.resume_panic());
    }

    fn changed(self, change: impl FnOnce(&mut InfererBuilder)) -> Result<Self> {
        let mut recipe = self.recipe.clone();
        change(&mut recipe);
        recipe.build()
    }
}

impl Drop for Inferer {
    fn drop(&mut self) {
        // SAFETY: it is ours to free.
        unsafe { sys::planish_inferer_free(self.raw) }
    }
}
