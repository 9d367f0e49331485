//! Strings and arrays on their way to and from C.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;

use crate::{Error, ErrorCode, Result, sys};

pub fn c_text(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text)
        .map_err(|_| Error::new(ErrorCode::InvalidOption, "a name or a path cannot hold a NUL character"))
}

pub fn c_path(path: &Path) -> Result<CString> {
    c_text(path.as_os_str().as_encoded_bytes())
}

/// Keeps C strings alive until a call is over.
#[derive(Default)]
pub struct Strings(Vec<CString>);

impl Strings {
    pub fn keep(&mut self, text: CString) -> *const c_char {
        self.0.push(text);
        self.0[self.0.len() - 1].as_ptr()
    }

    pub fn add(&mut self, text: &str) -> Result<*const c_char> {
        Ok(self.keep(c_text(text)?))
    }

    pub fn add_all(&mut self, texts: &[String]) -> Result<Vec<*const c_char>> {
        texts.iter().map(|text| self.add(text)).collect()
    }

    pub fn add_pairs(&mut self, pairs: &[(String, String)]) -> Result<Vec<sys::PlanishNamedText>> {
        pairs
            .iter()
            .map(|(name, value)| Ok(sys::PlanishNamedText { name: self.add(name)?, value: self.add(value)? }))
            .collect()
    }
}

/// # Safety
/// It must be a C string.
pub unsafe fn owned_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// Unless `count` is 0, there must be so many values, which do not change during `'a`.
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise. An empty array may be null, which a slice may not.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}
