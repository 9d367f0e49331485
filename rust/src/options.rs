//! Each option means what it does in Python, which the manual describes.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::ptr::{from_ref, null, null_mut};
use std::time::Duration;

use crate::callback::HeldPanic;
use crate::text::{Strings, c_path, owned_text};
use crate::{DType, Error, ErrorCode, Result, sys};

type Listener<'a> = Box<dyn FnMut(&str, f64) -> ControlFlow<()> + 'a>;

/// The library calls it on the thread that builds or loads.
#[derive(Default)]
struct Progress<'a> {
    listener: Option<RefCell<Listener<'a>>>,
    panic: HeldPanic,
}

impl Progress<'_> {
    fn raw(&self) -> (sys::PlanishProgress, *mut c_void) {
        unsafe extern "C" fn report(user: *mut c_void, stage: *const c_char, fraction: f64) -> i32 {
            // SAFETY: `user` is the options' own, and they outlive the call.
            let (progress, stage) = unsafe { (&*user.cast::<Progress>(), owned_text(stage)) };
            let listen =
                || progress.listener.as_ref().map(|listener| listener.borrow_mut()(&stage, fraction));
            i32::from(progress.panic.guard(listen).flatten() != Some(ControlFlow::Continue(())))
        }
        if self.listener.is_some() {
            (Some(report), from_ref(self).cast_mut().cast())
        } else {
            (None, null_mut())
        }
    }
}

fn texts(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

fn with_flag(flags: u64, flag: u64, is_set: bool) -> u64 {
    if is_set { flags | flag } else { flags & !flag }
}

pub(crate) fn named_shape(
    strings: &mut Strings,
    name: &str,
    sizes: &[usize],
) -> Result<sys::PlanishNamedShape> {
    // The library refuses a rank that does not fit.
    let shape = std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as i64));
    Ok(sys::PlanishNamedShape { name: strings.add(name)?, rank: sizes.len(), shape })
}

/// For [`Engine::build`](crate::Engine::build).
#[derive(Default)]
#[must_use]
pub struct BuildOptions<'a> {
    flags: u64,
    dims: Vec<(String, usize)>,
    shapes: Vec<(String, Vec<usize>)>,
    precision: Option<String>,
    keep_fp32: Vec<String>,
    backends: Vec<String>,
    targets: Vec<String>,
    disable: Vec<String>,
    workspace: usize,
    cache: Option<PathBuf>,
    progress: Progress<'a>,
}

impl<'a> BuildOptions<'a> {
    /// All at their defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fixes a symbolic dimension.
    pub fn dim(mut self, symbol: impl Into<String>, size: usize) -> Self {
        self.dims.push((symbol.into(), size));
        self
    }

    /// Fixes an input's shape. Given three times, the shapes are its smallest, usual and largest.
    pub fn shape(mut self, input: impl Into<String>, shape: &[usize]) -> Self {
        self.shapes.push((input.into(), shape.into()));
        self
    }

    /// "fp32" by default.
    pub fn precision(self, precision: impl Into<String>) -> Self {
        Self { precision: Some(precision.into()), ..self }
    }

    /// Names the nodes that stay in fp32.
    pub fn keep_fp32(self, nodes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keep_fp32: texts(nodes), ..self }
    }

    /// In order of fallback; "cpu" by default.
    pub fn backends(self, backends: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { backends: texts(backends), ..self }
    }

    /// Such as "avx2" and "neon"; this machine by default.
    pub fn targets(self, targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { targets: texts(targets), ..self }
    }

    /// Names the optimisations to switch off.
    pub fn disable(self, optimisations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { disable: texts(optimisations), ..self }
    }

    /// With `false` there are no rewrites, and reference kernels only.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { flags: with_flag(self.flags, sys::PLANISH_BUILD_NO_OPTIMIZE, !optimize), ..self }
    }

    /// Lets a GPU backend time its algorithms.
    pub fn tune(self, tune: bool) -> Self {
        Self { flags: with_flag(self.flags, sys::PLANISH_BUILD_TUNE, tune), ..self }
    }

    /// The cap on a context's working memory; 4 GiB by default.
    pub fn workspace(self, bytes: usize) -> Self {
        Self { workspace: bytes, ..self }
    }

    /// A folder in which engines are kept for later builds.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Gets each stage and the fraction done. `Break` cancels the build. So does a panic, which then goes on in the caller.
    pub fn progress(mut self, listener: impl FnMut(&str, f64) -> ControlFlow<()> + 'a) -> Self {
        self.progress.listener = Some(RefCell::new(Box::new(listener)));
        self
    }

    pub(crate) fn with_raw<T>(&self, call: impl FnOnce(&sys::PlanishBuildOptions) -> Result<T>) -> Result<T> {
        let mut strings = Strings::default();
        let mut dims = Vec::new();
        for (symbol, size) in &self.dims {
            dims.push(sys::PlanishNamedInt { name: strings.add(symbol)?, value: *size as i64 });
        }
        let shapes = self.shapes.iter().map(|(name, sizes)| named_shape(&mut strings, name, sizes));
        let shapes = shapes.collect::<Result<Vec<_>>>()?;
        let (keep_fp32, backends) = (strings.add_all(&self.keep_fp32)?, strings.add_all(&self.backends)?);
        let (targets, disable) = (strings.add_all(&self.targets)?, strings.add_all(&self.disable)?);
        let (progress, user) = self.progress.raw();
        let result = call(&sys::PlanishBuildOptions {
            struct_size: size_of::<sys::PlanishBuildOptions>(),
            flags: self.flags,
            dims: dims.as_ptr(),
            dim_count: dims.len(),
            shapes: shapes.as_ptr(),
            shape_count: shapes.len(),
            precision: self.precision.as_ref().map_or(Ok(null()), |name| strings.add(name))?,
            keep_fp32: keep_fp32.as_ptr(),
            keep_fp32_count: keep_fp32.len(),
            backends: backends.as_ptr(),
            backend_count: backends.len(),
            targets: targets.as_ptr(),
            target_count: targets.len(),
            disable: disable.as_ptr(),
            disable_count: disable.len(),
            workspace: self.workspace,
            cache: self
                .cache
                .as_ref()
                .map_or(Ok(null()), |folder| c_path(folder).map(|path| strings.keep(path)))?,
            progress,
            user,
        });
        self.progress.panic.resume();
        result
    }
}

/// For [`Engine::load_with`](crate::Engine::load_with).
#[derive(Default)]
#[must_use]
pub struct LoadOptions<'a> {
    flags: u64,
    progress: Progress<'a>,
}

impl<'a> LoadOptions<'a> {
    /// All at their defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With `false`, an engine that was compiled for another machine or release is refused.
    pub fn rebuild(self, rebuild: bool) -> Self {
        Self { flags: with_flag(self.flags, sys::PLANISH_LOAD_NO_REBUILD, !rebuild), ..self }
    }

    /// Builds the model inside the file. This is the way to open an engine that is not trusted.
    pub fn ignore_compiled(self, ignore: bool) -> Self {
        Self { flags: with_flag(self.flags, sys::PLANISH_LOAD_IGNORE_COMPILED, ignore), ..self }
    }

    /// Uses the weights where they lie in the file.
    ///
    /// # Safety
    /// While the engine lives, nothing may write to the file or cut it short. It may be replaced by a rename.
    pub unsafe fn mmap(self) -> Self {
        Self { flags: self.flags | sys::PLANISH_LOAD_MMAP, ..self }
    }

    /// As [`BuildOptions::progress`].
    pub fn progress(mut self, listener: impl FnMut(&str, f64) -> ControlFlow<()> + 'a) -> Self {
        self.progress.listener = Some(RefCell::new(Box::new(listener)));
        self
    }

    pub(crate) fn with_raw<T>(&self, call: impl FnOnce(&sys::PlanishLoadOptions) -> Result<T>) -> Result<T> {
        let (progress, user) = self.progress.raw();
        let struct_size = size_of::<sys::PlanishLoadOptions>();
        let result = call(&sys::PlanishLoadOptions { struct_size, flags: self.flags, progress, user });
        self.progress.panic.resume();
        result
    }
}

/// For [`Engine::context_with`](crate::Engine::context_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ContextOptions {
    threads: usize,
    state: Vec<(String, String)>,
    seed: Option<u64>,
    kv_cache_type: i64,
}

impl ContextOptions {
    /// All at their defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// By default, the cores available. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Keeps an input from run to run. The output gives its next value.
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.state.push((input.into(), output.into()));
        self
    }

    /// For random operators.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// How a decoder's keys and values are stored: float32 by default, float16 or int8.
    pub fn kv_cache_type(self, dtype: DType) -> Self {
        Self { kv_cache_type: dtype.0.into(), ..self }
    }

    pub(crate) fn with_raw<T>(
        &self,
        call: impl FnOnce(&sys::PlanishContextOptions) -> Result<T>,
    ) -> Result<T> {
        let mut strings = Strings::default();
        let state = strings.add_pairs(&self.state)?;
        call(&sys::PlanishContextOptions {
            struct_size: size_of::<sys::PlanishContextOptions>(),
            threads: self.threads,
            state: state.as_ptr(),
            state_count: state.len(),
            seed: self.seed.as_ref().map_or(null(), from_ref),
            kv_cache_type: self.kv_cache_type,
            ..Default::default()
        })
    }
}

/// The limits of one run.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RunOptions {
    timeout: Option<Duration>,
    threads: usize,
}

impl RunOptions {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// After this the run stops, with [`ErrorCode::Timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// For an asynchronous run; by default, a share of the cores. A context has its threads already.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    pub(crate) fn raw(&self) -> Result<sys::PlanishRunOptions> {
        // To the library, 0 means no timeout.
        if self.timeout == Some(Duration::ZERO) {
            return Err(Error::new(ErrorCode::Timeout, "the run was given no time"));
        }
        let timeout = self.timeout.unwrap_or_default().as_secs_f64();
        Ok(sys::PlanishRunOptions {
            struct_size: size_of::<sys::PlanishRunOptions>(),
            timeout,
            threads: self.threads,
        })
    }
}
