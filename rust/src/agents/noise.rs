use std::ffi::{c_char, c_void};
use std::ptr::{from_ref, null, null_mut};
use std::sync::{Arc, Mutex};

use super::AgentId;
use crate::callback::{HeldPanic, lock};
use crate::sys;

type Fill = dyn FnMut(AgentId, u64, &mut [f32]) + Send;

struct Generator {
    fill: Mutex<Box<Fill>>,
    panic: HeldPanic,
}

/// What fills an input that is hidden from the caller.
#[derive(Clone, Default)]
pub struct Noise {
    seed: u64,
    constant: Option<f32>,
    generator: Option<Arc<Generator>>,
}

impl Noise {
    /// Standard normal noise, which depends only on the seed, the input's name, the agent and its step.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// One number everywhere, as cervo's `ConstantGenerator` gives.
    pub fn constant(value: f32) -> Self {
        Self { constant: Some(value), ..Self::default() }
    }

    /// `fill(agent, step, row)` is called on the thread that runs the model.
    ///
    /// If it panics, the rest of that run gets zeros, and the panic then goes on in the caller.
    pub fn generator(fill: impl FnMut(AgentId, u64, &mut [f32]) + Send + 'static) -> Self {
        let generator = Generator { fill: Mutex::new(Box::new(fill)), panic: HeldPanic::default() };
        Self { generator: Some(Arc::new(generator)), ..Self::default() }
    }

    /// The library keeps the generator, so `self` or a clone must outlive the inferer.
    pub(super) fn raw(&self, input: *const c_char) -> sys::PlanishNoise {
        sys::PlanishNoise {
            input,
            seed: self.seed,
            constant: self.constant.as_ref().map_or(null(), from_ref),
            generator: self.generator.as_ref().and(Some(generate)),
            user: self.generator.as_ref().map_or(null_mut(), |generator| Arc::as_ptr(generator) as _),
        }
    }

    #[inline]
    pub(super) fn resume_panic(&self) {
        self.generator.iter().for_each(|generator| generator.panic.resume());
    }
}

unsafe extern "C" fn generate(user: *mut c_void, agent: AgentId, step: u64, row: *mut f32, count: usize) {
    if count == 0 {
        return;
    }
    // SAFETY: the generator outlives its inferer. The row is ours for the call, and may not have been written yet.
    let (generator, row) = unsafe {
        row.write_bytes(0, count);
        (&*user.cast::<Generator>(), std::slice::from_raw_parts_mut(row, count))
    };
    generator.panic.guard(|| lock(&generator.fill)(agent, step, row));
}
