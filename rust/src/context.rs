use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use crate::error::check;
use crate::model::position;
use crate::options::named_shape;
use crate::text::Strings;
use crate::{
    ContextOptions, Element, Engine, Error, Key, Number, OwnedValue, Result, RunOptions, Tensor, Value, sys,
};

#[derive(Debug)]
struct Handle(*mut sys::PlanishContext);

// SAFETY: a context belongs to no thread. A `Canceller` only cancels, which any thread may do at any time.
unsafe impl Send for Handle {}
// SAFETY: likewise.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it is ours to free.
        unsafe { sys::planish_context_free(self.0) }
    }
}

/// The working memory and the state for running an engine. It has one caller at a time, on any thread.
///
/// A run at shapes that it has met before allocates nothing, unless a size depends on data or a step runs on a
/// reference kernel.
#[derive(Debug)]
pub struct Context {
    handle: Arc<Handle>,
    engine: Engine,
}

impl Engine {
    /// Makes a context with the default options.
    pub fn context(&self) -> Result<Context> {
        self.context_with(&ContextOptions::new())
    }

    /// Makes a context.
    pub fn context_with(&self, options: &ContextOptions) -> Result<Context> {
        let mut raw = null_mut();
        options.with_raw(|options| {
            // SAFETY: the options outlive the call.
            unsafe { check(sys::planish_context_new(self.raw(), options, &mut raw)) }
        })?;
        Ok(Context { handle: Arc::new(Handle(raw)), engine: self.clone() })
    }
}

impl Context {
    /// The engine that it runs.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Starts to collect the inputs of a run.
    #[inline]
    pub fn bind(&mut self) -> Result<Binding<'_>> {
        // SAFETY: this forgets the last binding's memory, which may be gone. Only a binding can start a run.
        unsafe { check(sys::planish_context_clear(self.raw())) }?;
        Ok(Binding(self))
    }

    /// Picks kernels and takes memory ahead of the first run. Inputs of fixed shape may be left out.
    pub fn prepare(&mut self, shapes: &[(&str, &[usize])]) -> Result<()> {
        let mut strings = Strings::default();
        let shapes = shapes.iter().map(|(name, sizes)| named_shape(&mut strings, name, sizes));
        let shapes = shapes.collect::<Result<Vec<_>>>()?;
        let raw = self.bind()?.0.raw();
        // SAFETY: the shapes outlive the call.
        unsafe { check(sys::planish_context_prepare(raw, shapes.as_ptr(), shapes.len())) }
    }

    /// Lets another thread stop this context's runs.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.handle.clone())
    }

    /// The state, under the names of its inputs.
    pub fn state(&mut self) -> Result<Vec<(&str, Tensor<'_>)>> {
        let inputs = self.engine.all_inputs();
        let mut tensors = vec![sys::PlanishTensor::default(); inputs.len()];
        // SAFETY: the elements last until the state is read again, which takes another `&mut self`.
        unsafe {
            check(sys::planish_context_get_state(self.raw(), tensors.as_mut_ptr(), tensors.len()))?;
            let kept = inputs.iter().zip(&tensors).filter(|(_, tensor)| tensor.dtype != 0);
            Ok(kept.map(|(info, tensor)| (info.name.as_str(), Tensor::from_raw(tensor))).collect())
        }
    }

    /// Copies these values into the state, and keeps the rest.
    pub fn set_state(&mut self, values: &[(&str, Tensor)]) -> Result<()> {
        let inputs = self.engine.all_inputs();
        let mut tensors = vec![sys::PlanishTensor::default(); inputs.len()];
        for (name, tensor) in values {
            tensors[position(*name, inputs, "input")?] = tensor.raw();
        }
        // SAFETY: the values outlive the call.
        unsafe { check(sys::planish_context_set_state(self.raw(), tensors.as_ptr(), tensors.len())) }
    }

    /// Keeps the first `length` positions along an axis of one state, to take back a decoder's last tokens.
    pub fn truncate_state(&mut self, input: impl Key, axis: usize, length: usize) -> Result<()> {
        let index = position(input, self.engine.all_inputs(), "input")?;
        // SAFETY: the library checks the numbers.
        unsafe { check(sys::planish_context_truncate_state(self.raw(), index, axis as i64, length as i64)) }
    }

    /// Has the next run start from zeros, as the first does.
    pub fn reset_state(&mut self) -> Result<()> {
        // SAFETY: the handle is valid.
        unsafe { check(sys::planish_context_reset_state(self.raw())) }
    }

    #[inline]
    fn raw(&self) -> *mut sys::PlanishContext {
        self.handle.0
    }
}

/// Stops a context's run from any thread.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Handle>);

impl Canceller {
    /// The run in progress, if there is one, fails with [`ErrorCode::Cancelled`](crate::ErrorCode::Cancelled).
    pub fn cancel(&self) {
        // SAFETY: it keeps the context alive.
        unsafe { sys::planish_context_cancel(self.0.0) }
    }
}

/// The inputs and the output buffers of one run, which it borrows without a copy.
///
/// An input cannot be dropped or changed before the run,
///
/// ```compile_fail,E0505
/// # let mut context = planish::Engine::load("")?.context()?;
/// let x = vec![1.0_f32];
/// let binding = context.bind()?.input("x", &x)?;
/// drop(x);
/// binding.run()?;
/// # Ok::<(), planish::Error>(())
/// ```
///
/// nor while an output, which may be a view of it, is in use:
///
/// ```compile_fail,E0502
/// # let mut context = planish::Engine::load("")?.context()?;
/// let mut x = vec![1.0_f32];
/// let y = context.bind()?.input("x", &x)?.run()?.get::<f32>("y")?;
/// x.clear();
/// println!("{y:?}");
/// # Ok::<(), planish::Error>(())
/// ```
///
/// Nor can a buffer be both an input and an output:
///
/// ```compile_fail,E0502
/// # let mut context = planish::Engine::load("")?.context()?;
/// let mut x = vec![1.0_f32];
/// context.bind()?.input("x", &x)?.output("y", &mut x)?.run()?;
/// # Ok::<(), planish::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "nothing runs until `run` is called"]
pub struct Binding<'a>(&'a mut Context);

impl<'a> Binding<'a> {
    /// Sets an input. Numbers are borrowed; strings, sequences and maps are copied.
    #[inline]
    pub fn input(self, input: impl Key, value: impl Into<Value<'a>>) -> Result<Self> {
        let (context, index) = (self.0.raw(), position(input, self.0.engine.all_inputs(), "input")?);
        // SAFETY: the library keeps only the pointer to a tensor's numbers, and those last for `'a`.
        unsafe {
            check(match &value.into() {
                Value::Tensor(tensor) => sys::planish_context_set_input(context, index, &tensor.raw()),
                other => sys::planish_context_set_input_value(context, index, &other.raw(&mut Vec::new())),
            })?;
        }
        Ok(self)
    }

    /// Has an output written at the start of this buffer. A run whose output does not fit fails.
    #[inline]
    pub fn output<T: Number>(self, output: impl Key, buffer: &'a mut [T]) -> Result<Self> {
        let outputs = self.0.engine.outputs();
        let index = position(output, outputs, "output")?;
        if outputs[index].dtype != T::DTYPE {
            let found = outputs[index].dtype;
            return Err(Error::invalid_input(format!(
                "the output {output:?} holds {found:?}, not {:?}",
                T::DTYPE
            )));
        }
        let (bytes, memory) = (size_of_val(buffer), buffer.as_mut_ptr().cast());
        // SAFETY: the buffer is ours for `'a`, and any bits are a `Number`.
        unsafe {
            check(sys::planish_context_set_output(
                self.0.raw(),
                index,
                memory,
                bytes,
                sys::PLANISH_DEVICE_CPU,
            ))
        }?;
        Ok(self)
    }

    /// Runs the model on this thread, with the help of the context's others.
    #[inline]
    pub fn run(self) -> Result<Outputs<'a>> {
        self.run_raw(null())
    }

    /// The same, within limits.
    pub fn run_with(self, options: RunOptions) -> Result<Outputs<'a>> {
        self.run_raw(&options.raw()?)
    }

    #[inline]
    fn run_raw(self, options: *const sys::PlanishRunOptions) -> Result<Outputs<'a>> {
        // SAFETY: all the memory that the context knows of is borrowed for `'a`.
        unsafe { check(sys::planish_context_run(self.0.raw(), options)) }?;
        Ok(Outputs { context: self.0, one_caller: PhantomData })
    }
}

/// The outputs of a run, which lie in the context. It cannot run again while they are in use:
///
/// ```compile_fail,E0499
/// # let mut context = planish::Engine::load("")?.context()?;
/// let first = context.bind()?.run()?.get::<f32>("y")?;
/// context.bind()?.run()?;
/// println!("{first:?}");
/// # Ok::<(), planish::Error>(())
/// ```
///
/// Reading one is a call on the context, so two threads cannot do that at once. They can share what it gives.
///
/// ```compile_fail,E0277
/// fn share<T: Sync>() {}
/// share::<planish::Outputs>();
/// ```
#[derive(Debug)]
pub struct Outputs<'a> {
    context: &'a Context,
    one_caller: PhantomData<Cell<()>>,
}

impl<'a> Outputs<'a> {
    /// The elements of a tensor. Fails if they are of another type.
    #[inline]
    pub fn get<T: Element>(&self, output: impl Key) -> Result<&'a [T]> {
        self.tensor(output)?.as_slice()
    }

    /// A tensor, with its shape. Fails for an output of another kind, or an absent one.
    #[inline]
    pub fn tensor(&self, output: impl Key) -> Result<Tensor<'a>> {
        let index = position(output, self.context.engine.outputs(), "output")?;
        let mut raw = sys::PlanishTensor::default();
        // SAFETY: the elements last until the next run, which `'a` rules out.
        unsafe {
            check(sys::planish_context_output(self.context.raw(), index, &mut raw))?;
            if raw.dtype == 0 { Value::Absent } else { Value::Tensor(Tensor::from_raw(&raw)) }.into_tensor()
        }
    }

    /// An output of any kind.
    pub fn value(&self, output: impl Key) -> Result<OwnedValue<'a>> {
        let index = position(output, self.context.engine.outputs(), "output")?;
        let mut raw = null();
        // SAFETY: the library gives a value for us to free.
        unsafe {
            check(sys::planish_context_take_output(self.context.raw(), index, &mut raw))?;
            Ok(OwnedValue::from_raw(raw))
        }
    }
}
