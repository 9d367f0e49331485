//! What serves the whole process: the log and plugins.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use crate::callback::{discarding_panic, lock};
use crate::error::check;
use crate::text::{c_path, owned_text};
use crate::{Result, sys};

/// The release of the library, such as "0.1.0".
pub fn version() -> String {
    // SAFETY: it is a static string.
    unsafe { owned_text(sys::planish_version()) }
}

/// Of a message in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i32)]
#[allow(missing_docs)]
pub enum Severity {
    Debug = sys::PLANISH_LOG_DEBUG,
    Info = sys::PLANISH_LOG_INFO,
    Warning = sys::PLANISH_LOG_WARNING,
    Error = sys::PLANISH_LOG_ERROR,
}

type Sink = Arc<dyn Fn(Severity, &str) + Send + Sync>;

/// A call that has begun keeps its own reference, so a sink may be replaced at any time.
static SINK: Mutex<Option<Sink>> = Mutex::new(None);

unsafe extern "C" fn forward(_user: *mut c_void, severity: i32, message: *const c_char) {
    let severity = match severity {
        sys::PLANISH_LOG_DEBUG => Severity::Debug,
        sys::PLANISH_LOG_INFO => Severity::Info,
        sys::PLANISH_LOG_WARNING => Severity::Warning,
        _ => Severity::Error,
    };
    // SAFETY: the message lasts for the call.
    let message = unsafe { owned_text(message) };
    let sink = lock(&SINK).clone();
    discarding_panic(|| sink.into_iter().for_each(|sink| sink(severity, &message)));
}

/// Has `sink` get each message of at least this severity, on whichever thread has one. A panic in it goes no further.
pub fn set_log_sink(least: Severity, sink: impl Fn(Severity, &str) + Send + Sync + 'static) -> Result<()> {
    let _previous = lock(&SINK).replace(Arc::new(sink));
    // SAFETY: `forward` needs nothing to outlive it.
    unsafe { check(sys::planish_set_log_sink(Some(forward), null_mut(), least as i32)) }
}

/// Makes the library silent, as it is at first.
pub fn clear_log_sink() -> Result<()> {
    let _previous = lock(&SINK).take();
    // SAFETY: null is allowed.
    unsafe { check(sys::planish_set_log_sink(None, null_mut(), sys::PLANISH_LOG_ERROR)) }
}

/// Adds the operators of a plugin, for as long as the process lives.
///
/// # Safety
/// The plugin is native code, which must keep the rules of `plugin.h`.
pub unsafe fn load_plugin(path: impl AsRef<Path>) -> Result<()> {
    let path = c_path(path.as_ref())?;
    // SAFETY: the caller's promise.
    unsafe { check(sys::planish_load_plugin(path.as_ptr())) }
}
