use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use crate::error::check;
use crate::model::Signature;
use crate::text::{Strings, array, c_path, owned_text};
use crate::{BuildOptions, LoadOptions, Result, Source, TensorInfo, sys};

/// A compiled model. It never changes, any number of threads may use it at once, and clones share it.
#[derive(Clone, Debug)]
pub struct Engine(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    raw: *mut sys::PlanishEngine,
    signature: Signature,
    target: String,
    was_rebuilt: bool,
}

// SAFETY: the library lets any threads use an engine at once, and any one free it.
unsafe impl Send for Shared {}
// SAFETY: likewise.
unsafe impl Sync for Shared {}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: it is ours to free, and whatever was made from it holds on to what it needs.
        unsafe { sys::planish_engine_free(self.raw) }
    }
}

impl Engine {
    /// Compiles a model.
    ///
    /// ```
    /// use planish::{BuildOptions, Engine};
    ///
    /// let options = BuildOptions::new().shape("images", &[1, 1, 8, 8]).targets(["avx2", "neon"]);
    /// let engine = Engine::build("../examples/digits/digits.onnx", &options)?;
    /// let again = Engine::load(&engine.serialize()?)?;
    /// assert_eq!(again.inputs(), engine.inputs());
    /// # Ok::<(), planish::Error>(())
    /// ```
    pub fn build<'a>(source: impl Into<Source<'a>>, options: &BuildOptions) -> Result<Self> {
        options.with_raw(|options| {
            // SAFETY: each argument outlives the call.
            Self::make(source.into(), |source, out| unsafe { sys::planish_build(source, options, out) })
        })
    }

    /// Gives an error that lists everything that would stop a build.
    pub fn check<'a>(source: impl Into<Source<'a>>, options: &BuildOptions) -> Result<()> {
        let mut strings = Strings::default();
        let source = source.into().raw(&mut strings)?;
        // SAFETY: as above.
        options.with_raw(|options| unsafe { check(sys::planish_check(&source, options)) })
    }

    /// Opens an engine file, which is trusted as a program's code is, or builds a model with the default options.
    pub fn load<'a>(source: impl Into<Source<'a>>) -> Result<Self> {
        Self::load_with(source, &LoadOptions::new())
    }

    /// The same, with options.
    pub fn load_with<'a>(source: impl Into<Source<'a>>, options: &LoadOptions) -> Result<Self> {
        options.with_raw(|options| {
            // SAFETY: as above.
            Self::make(source.into(), |source, out| unsafe { sys::planish_load(source, options, out) })
        })
    }

    /// Writes an engine file. A failure leaves the old file whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref(), 0)
    }

    /// The same, but it fails if the file exists.
    pub fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref(), sys::PLANISH_SAVE_NO_OVERWRITE)
    }

    /// The bytes of that file.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        let mut raw = null();
        // SAFETY: the bytes are copied before they are freed.
        unsafe {
            check(sys::planish_engine_serialize(self.raw(), &mut raw))?;
            let bytes = array((*raw).data.cast(), (*raw).size).to_vec();
            sys::planish_bytes_free(raw);
            Ok(bytes)
        }
    }

    /// The inputs that have no default.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.all_inputs()[..self.0.signature.required_inputs]
    }

    /// The inputs that have one. Their positions follow those of the others.
    pub fn overridable_inputs(&self) -> &[TensorInfo] {
        &self.all_inputs()[self.0.signature.required_inputs..]
    }

    /// The outputs, in the model's order.
    #[inline]
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.0.signature.outputs
    }

    /// The instruction set or the device that it was compiled for.
    pub fn target(&self) -> &str {
        &self.0.target
    }

    /// Whether loading had to compile it again.
    pub fn was_rebuilt(&self) -> bool {
        self.0.was_rebuilt
    }

    /// The backend that runs it now. A run that fails can move it to the next of its backends.
    pub fn backend(&self) -> Result<String> {
        let mut raw = null();
        // SAFETY: the name is copied before it is freed.
        unsafe {
            check(sys::planish_engine_fallbacks(self.raw(), &mut raw))?;
            let backend = owned_text((*raw).backend);
            sys::planish_fallbacks_free(raw);
            Ok(backend)
        }
    }

    /// For the functions of [`sys`]. It lasts as long as the engine.
    pub fn raw(&self) -> *const sys::PlanishEngine {
        self.0.raw
    }

    #[inline]
    pub(crate) fn all_inputs(&self) -> &[TensorInfo] {
        &self.0.signature.inputs
    }

    fn make(
        source: Source,
        create: impl FnOnce(&sys::PlanishSource, &mut *mut sys::PlanishEngine) -> *mut sys::PlanishError,
    ) -> Result<Self> {
        let mut strings = Strings::default();
        let mut raw = null_mut();
        // SAFETY: unless it fails, `create` gives an engine, which has this information.
        unsafe {
            check(create(&source.raw(&mut strings)?, &mut raw))?;
            let info = &*sys::planish_engine_info(raw);
            let (signature, target) = (Signature::copy_of(info.signature), owned_text(info.target));
            Ok(Self(Arc::new(Shared { raw, signature, target, was_rebuilt: info.was_rebuilt != 0 })))
        }
    }

    fn write(&self, path: &Path, flags: u64) -> Result<()> {
        let path = c_path(path)?;
        // SAFETY: the path outlives the call.
        unsafe { check(sys::planish_engine_save(self.raw(), path.as_ptr(), flags)) }
    }
}
