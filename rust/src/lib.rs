//! Planish compiles ONNX models into fast engines, and runs them. This crate is a safe interface to its library.
//!
//! ```
//! use planish::{Engine, Tensor};
//!
//! let engine = Engine::load("../examples/digits/digits.onnx")?;
//! let mut context = engine.context()?;
//!
//! let pixels = [0.0_f32; 64];
//! let outputs = context.bind()?.input("images", Tensor::new(&[1, 1, 8, 8], &pixels)?)?.run()?;
//! assert_eq!(outputs.get::<f32>(0)?.len(), 10);
//! # Ok::<(), planish::Error>(())
//! ```
//!
//! An [`Engine`] never changes, and any number of threads may share it. A [`Context`] holds the working memory of one
//! caller, and [`Engine::run_async`] serves many. [`agents`] runs a policy for many agents in each frame.

pub mod agents;
mod callback;
mod context;
mod engine;
mod error;
mod model;
mod options;
mod process;
mod run;
#[rustfmt::skip]
pub mod sys;
mod tensor;
mod text;
mod value;

pub use context::{Binding, Canceller, Context, Outputs};
pub use engine::Engine;
pub use error::{Diagnostic, Error, ErrorCode, Result};
pub use model::{Dimension, Key, Kind, ModelInfo, Source, TensorInfo, inspect};
pub use options::{BuildOptions, ContextOptions, LoadOptions, RunOptions};
pub use process::{Severity, clear_log_sink, load_plugin, set_log_sink, version};
pub use run::{OwnedOutputs, Run};
pub use tensor::{Bf16, DType, Element, F16, Number, Tensor};
pub use value::{OwnedValue, Value};

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
