//! Runs that the caller does not wait for.

use std::ffi::c_void;
use std::pin::Pin;
use std::ptr::null_mut;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{self, Poll, Waker};

use crate::callback::{discarding_panic, lock};
use crate::error::check;
use crate::model::position;
use crate::{Element, Engine, Key, OwnedValue, Result, RunOptions, Tensor, Value, sys};

impl Engine {
    /// Copies the inputs, and queues a run in the engine's pool. It starts whether or not the result is polled.
    ///
    /// ```
    /// # use planish::{Engine, Result, Tensor};
    /// async fn classify(engine: &Engine, pixels: &[f32]) -> Result<Vec<f32>> {
    ///     let outputs = engine.run_async([("images", Tensor::new(&[1, 1, 8, 8], pixels)?)]).await?;
    ///     Ok(outputs.get(0)?.to_vec())
    /// }
    /// ```
    pub fn run_async<'a>(&self, inputs: impl IntoIterator<Item = (impl Key, impl Into<Value<'a>>)>) -> Run {
        self.run_async_with(inputs, RunOptions::new())
    }

    /// The same, within limits.
    pub fn run_async_with<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl Key, impl Into<Value<'a>>)>,
        options: RunOptions,
    ) -> Run {
        let mut run = Run { raw: null_mut(), engine: self.clone(), mailbox: Arc::default() };
        if let Err(error) = run.start(inputs, options) {
            run.mailbox.deliver(Err(error));
        }
        run
    }
}

#[derive(Debug, Default)]
struct Mailbox {
    content: Mutex<Content>,
    arrival: Condvar,
}

#[derive(Debug, Default)]
struct Content {
    result: Option<Result<OwnedValue<'static>>>,
    waker: Option<Waker>,
}

impl Mailbox {
    fn deliver(&self, result: Result<OwnedValue<'static>>) {
        let waker =
            std::mem::replace(&mut *lock(&self.content), Content { result: Some(result), waker: None }).waker;
        self.arrival.notify_all();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

unsafe extern "C" fn complete(
    user: *mut c_void,
    error: *mut sys::PlanishError,
    outputs: *const sys::PlanishValue,
) {
    discarding_panic(|| {
        // SAFETY: it is called once, with the reference that `start` gave up, and with one of the two to free.
        unsafe {
            Arc::from_raw(user.cast::<Mailbox>())
                .deliver(check(error).map(|()| OwnedValue::from_raw(outputs)))
        }
    });
}

/// A run in progress. It is a future for any executor, and dropping it cancels the run.
#[derive(Debug)]
#[must_use = "dropping it cancels the run"]
pub struct Run {
    raw: *mut sys::PlanishRun,
    engine: Engine,
    mailbox: Arc<Mailbox>,
}

// SAFETY: the handle is only cancelled and freed, which any thread may do.
unsafe impl Send for Run {}
// SAFETY: likewise.
unsafe impl Sync for Run {}

impl Run {
    /// Blocks until the run ends, for a caller that has no executor.
    pub fn wait(self) -> Result<OwnedOutputs> {
        let mut content = lock(&self.mailbox.content);
        loop {
            match content.result.take() {
                Some(result) => return self.named(result),
                None => content = self.mailbox.arrival.wait(content).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Whether [`Self::wait`] would return at once. A game can ask in each frame.
    pub fn is_finished(&self) -> bool {
        lock(&self.mailbox.content).result.is_some()
    }

    /// Unless the run ends first, it fails with [`ErrorCode::Cancelled`](crate::ErrorCode::Cancelled).
    pub fn cancel(&self) {
        // SAFETY: the handle is valid or null.
        unsafe { sys::planish_run_cancel(self.raw) }
    }

    fn start<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl Key, impl Into<Value<'a>>)>,
        options: RunOptions,
    ) -> Result<()> {
        let (infos, options) = (self.engine.all_inputs(), options.raw()?);
        let mut values = vec![Value::Absent; infos.len()];
        for (input, value) in inputs {
            values[position(input, infos, "input")?] = value.into();
        }
        let mut items = Vec::new();
        let raw: Vec<_> = values.iter().map(|value| value.raw(&mut items)).collect();
        let user = Arc::into_raw(self.mailbox.clone());
        // SAFETY: the inputs are copied during the call. If it fails, `complete` is not called, so `user` is still ours.
        unsafe {
            let (engine, done) = (self.engine.raw(), Some(complete as _));
            check(sys::planish_engine_run_values_async(
                engine,
                raw.as_ptr(),
                raw.len(),
                &options,
                done,
                user as _,
                &mut self.raw,
            ))
            .inspect_err(|_| drop(Arc::from_raw(user)))
        }
    }

    fn named(&self, result: Result<OwnedValue<'static>>) -> Result<OwnedOutputs> {
        result.map(|values| OwnedOutputs { values, engine: self.engine.clone() })
    }
}

impl Future for Run {
    type Output = Result<OwnedOutputs>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        let mut content = lock(&self.mailbox.content);
        match content.result.take() {
            Some(result) => Poll::Ready(self.named(result)),
            None => {
                content.waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.cancel();
        // SAFETY: it is ours to free.
        unsafe { sys::planish_run_free(self.raw) }
    }
}

/// The outputs of an asynchronous run, which belong to the caller.
#[derive(Debug)]
pub struct OwnedOutputs {
    values: OwnedValue<'static>,
    engine: Engine,
}

impl OwnedOutputs {
    /// The elements of a tensor. Fails if they are of another type.
    pub fn get<T: Element>(&self, output: impl Key) -> Result<&[T]> {
        self.tensor(output)?.as_slice()
    }

    /// A tensor, with its shape. Fails for an output of another kind, or an absent one.
    pub fn tensor(&self, output: impl Key) -> Result<Tensor<'_>> {
        self.value(output)?.into_tensor()
    }

    /// An output of any kind.
    pub fn value(&self, output: impl Key) -> Result<Value<'_>> {
        Ok(self.values.item(position(output, self.engine.outputs(), "output")?).unwrap_or(Value::Absent))
    }
}
