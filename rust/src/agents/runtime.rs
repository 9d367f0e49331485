use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::time::Duration;

use super::rows::arrange;
use super::{AgentId, Inferer, Results};
use crate::error::check;
use crate::{Engine, Error, Key, Result, Tensor, sys};

/// An inferer's number in a [`Runtime`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BrainId(pub u64);

/// What one inferer did in a run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<'a> {
    /// Which inferer it is.
    pub brain: BrainId,
    /// The rows that ran.
    pub results: Results<'a>,
    /// Why it failed, if it did. Its other rows are still queued.
    pub error: Option<Error>,
}

/// A scheduler: it holds inferers and their queued rows, and runs as many as a frame has time for.
pub struct Runtime {
    raw: *mut sys::PlanishScheduler,
    /// The scheduler calls their generators of noise, so they are dropped after it.
    brains: BTreeMap<BrainId, Inferer>,
}

// SAFETY: a scheduler belongs to no thread.
unsafe impl Send for Runtime {}
// SAFETY: every call into the library takes `&mut self`.
unsafe impl Sync for Runtime {}

impl Runtime {
    /// It runs one model at a time.
    pub fn new() -> Result<Self> {
        Self::with_threads(1)
    }

    /// It runs so many models at once.
    pub fn with_threads(threads: usize) -> Result<Self> {
        let struct_size = size_of::<sys::PlanishSchedulerOptions>();
        let options = sys::PlanishSchedulerOptions { struct_size, threads, ..Default::default() };
        let mut raw = null_mut();
        // SAFETY: the options outlive the call.
        unsafe { check(sys::planish_scheduler_new(&options, &mut raw)) }?;
        Ok(Self { raw, brains: BTreeMap::new() })
    }

    /// Takes an inferer, with the agents that it knows.
    pub fn add_inferer(&mut self, inferer: Inferer) -> Result<BrainId> {
        let mut brain = BrainId(0);
        // SAFETY: the inferer is kept for as long as the scheduler has it.
        unsafe { check(sys::planish_scheduler_add(self.raw, inferer.raw, &mut brain.0)) }?;
        self.brains.insert(brain, inferer);
        Ok(brain)
    }

    /// Gives it back, and drops its queued rows.
    pub fn remove_inferer(&mut self, brain: BrainId) -> Result<Inferer> {
        // SAFETY: the handle is valid.
        unsafe { check(sys::planish_scheduler_remove(self.raw, brain.0)) }?;
        self.brains.remove(&brain).ok_or_else(|| unknown(brain))
    }

    /// One of its inferers.
    pub fn inferer(&self, brain: BrainId) -> Result<&Inferer> {
        self.brains.get(&brain).ok_or_else(|| unknown(brain))
    }

    /// As [`Inferer::begin_agent`].
    pub fn begin_agent(&mut self, brain: BrainId, agent: AgentId) -> Result<()> {
        self.inferer_mut(brain)?.begin_agent(agent)
    }

    /// As [`Inferer::end_agent`].
    pub fn end_agent(&mut self, brain: BrainId, agent: AgentId) -> Result<()> {
        self.inferer_mut(brain)?.end_agent(agent)
    }

    /// As [`Inferer::swap_model`].
    pub fn swap_model(&mut self, brain: BrainId, engine: &Engine) -> Result<()> {
        self.inferer_mut(brain)?.swap_model(engine)
    }

    /// As [`Inferer::push`], but the row of an agent who is still queued is replaced.
    pub fn push<'a>(
        &mut self,
        brain: BrainId,
        agent: AgentId,
        row: impl IntoIterator<Item = (impl Key, impl Into<Tensor<'a>>)>,
    ) -> Result<()> {
        let raw = self.raw;
        let Inferer { signature, fields, .. } = self.inferer_mut(brain)?;
        arrange(row, &signature.inputs, fields)?;
        // SAFETY: the fields outlive the call.
        unsafe { check(sys::planish_scheduler_push(raw, brain.0, agent, fields.as_ptr(), fields.len())) }
    }

    /// How many of an inferer's rows are waiting.
    pub fn queued(&mut self, brain: BrainId) -> Result<usize> {
        let mut rows = 0;
        // SAFETY: the handle is valid.
        unsafe { check(sys::planish_scheduler_queued(self.raw, brain.0, &mut rows)) }?;
        Ok(rows)
    }

    /// Runs every queued row.
    pub fn run(&mut self) -> Result<impl Iterator<Item = Outcome<'_>>> {
        self.run_seconds(f64::INFINITY)
    }

    /// Runs the oldest rows, and then whatever is expected to fit in the time. The rest stay queued.
    pub fn run_for(&mut self, budget: Duration) -> Result<impl Iterator<Item = Outcome<'_>>> {
        self.run_seconds(budget.as_secs_f64())
    }

    fn run_seconds(&mut self, seconds: f64) -> Result<impl Iterator<Item = Outcome<'_>>> {
        // SAFETY: the handle is valid.
        let outcome = unsafe { check(sys::planish_scheduler_run(self.raw, seconds)) };
        self.brains.values().for_each(Inferer::resume_panics);
        outcome?;
        let runtime = &*self;
        // SAFETY: the results last until the next run or removal, which the borrow rules out.
        Ok((0..).map_while(move |index| unsafe {
            let raw = sys::planish_scheduler_results(runtime.raw, index).as_ref()?;
            let brain = BrainId(raw.brain);
            let results = Results::from_raw(raw, runtime.brains[&brain].output_shapes());
            Some(Outcome { brain, results, error: (!raw.error.is_null()).then(|| Error::copy_of(raw.error)) })
        }))
    }

    /// It is private because a caller could take the inferer out and drop it.
    fn inferer_mut(&mut self, brain: BrainId) -> Result<&mut Inferer> {
        self.brains.get_mut(&brain).ok_or_else(|| unknown(brain))
    }
}

fn unknown(brain: BrainId) -> Error {
    Error::invalid_input(format!("there is no brain {}", brain.0))
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: it is ours to free.
        unsafe { sys::planish_scheduler_free(self.raw) }
    }
}
