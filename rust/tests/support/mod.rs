#![allow(dead_code)]

use std::path::{Path, PathBuf};

use planish::{Engine, ErrorCode, Result};

/// One of those that `tests/rust/models.py` writes.
pub fn model(name: &str) -> PathBuf {
    let folder = std::env::var_os("PLANISH_RUST_MODELS").expect("run these with `make test-rust`");
    Path::new(&folder).join(name).with_extension("onnx")
}

pub fn engine(name: &str) -> Engine {
    Engine::load(&model(name)).unwrap()
}

pub fn code_of<T>(result: Result<T>) -> Option<ErrorCode> {
    result.err().map(|error| error.code())
}
