//! Keeps a panic in a callback from crossing into C.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Holds a callback's panic until the call into C is over.
#[derive(Default)]
pub struct HeldPanic {
    /// Spares each frame the lock.
    is_held: AtomicBool,
    payload: Mutex<Option<Box<dyn Any + Send>>>,
}

impl HeldPanic {
    /// Gives `None` if the callback panics, and does not call it again until [`Self::resume`].
    pub fn guard<T>(&self, callback: impl FnOnce() -> T) -> Option<T> {
        if self.is_held.load(Ordering::Acquire) {
            return None;
        }
        let hold = |payload| {
            std::mem::forget(lock(&self.payload).replace(payload));
            self.is_held.store(true, Ordering::Release);
        };
        catch_unwind(AssertUnwindSafe(callback)).map_err(hold).ok()
    }

    pub fn resume(&self) {
        if self.is_held.load(Ordering::Acquire) {
            self.is_held.store(false, Ordering::Release);
            let payload = lock(&self.payload).take();
            if let Some(payload) = payload {
                resume_unwind(payload);
            }
        }
    }
}

/// For a callback that has no caller to unwind into. The panic hook has reported it already.
pub fn discarding_panic(callback: impl FnOnce()) {
    // Dropping the payload could panic too.
    std::mem::forget(catch_unwind(AssertUnwindSafe(callback)));
}

/// A panic leaves nothing in this crate half changed, so poison is ignored.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
