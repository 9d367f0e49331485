//! The C interface, which its headers document. `scripts/rust_declarations.py` writes this file.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};

pub const PLANISH_PLUGIN_VERSION: u32 = 1;
pub const PLANISH_PLUGIN_MAX_RANK: usize = 16;
pub const PLANISH_FLOAT32: i32 = 1;
pub const PLANISH_UINT8: i32 = 2;
pub const PLANISH_INT8: i32 = 3;
pub const PLANISH_INT32: i32 = 6;
pub const PLANISH_INT64: i32 = 7;
pub const PLANISH_BOOL: i32 = 9;
pub const PLANISH_FLOAT16: i32 = 10;
pub const PLANISH_FLOAT64: i32 = 11;
pub const PLANISH_OK: i32 = 0;
pub const PLANISH_ERROR_FILE_NOT_FOUND: i32 = 1;
pub const PLANISH_ERROR_IS_A_DIRECTORY: i32 = 2;
pub const PLANISH_ERROR_FILE_EXISTS: i32 = 3;
pub const PLANISH_ERROR_IO_ERROR: i32 = 4;
pub const PLANISH_ERROR_EMPTY_FILE: i32 = 5;
pub const PLANISH_ERROR_TRUNCATED_FILE: i32 = 6;
pub const PLANISH_ERROR_GIT_LFS_POINTER: i32 = 7;
pub const PLANISH_ERROR_HTML_PAGE: i32 = 8;
pub const PLANISH_ERROR_PYTORCH_CHECKPOINT: i32 = 9;
pub const PLANISH_ERROR_UNKNOWN_FORMAT: i32 = 10;
pub const PLANISH_ERROR_INVALID_MODEL: i32 = 11;
pub const PLANISH_ERROR_EXTERNAL_DATA: i32 = 12;
pub const PLANISH_ERROR_UNSUPPORTED_OPERATOR: i32 = 13;
pub const PLANISH_ERROR_INVALID_NODE: i32 = 14;
pub const PLANISH_ERROR_MISSING_PLUGIN: i32 = 15;
pub const PLANISH_ERROR_INVALID_OPTION: i32 = 16;
pub const PLANISH_ERROR_INVALID_INPUT: i32 = 17;
pub const PLANISH_ERROR_DAMAGED_ENGINE: i32 = 18;
pub const PLANISH_ERROR_INCOMPATIBLE_ENGINE: i32 = 19;
pub const PLANISH_ERROR_BACKEND_UNAVAILABLE: i32 = 20;
pub const PLANISH_ERROR_WORKSPACE_EXCEEDED: i32 = 21;
pub const PLANISH_ERROR_LIMIT_EXCEEDED: i32 = 22;
pub const PLANISH_ERROR_OUT_OF_MEMORY: i32 = 23;
pub const PLANISH_ERROR_CONTEXT_BUSY: i32 = 24;
pub const PLANISH_ERROR_CANCELLED: i32 = 25;
pub const PLANISH_ERROR_TIMEOUT: i32 = 26;
pub const PLANISH_ERROR_RUN_FAILED: i32 = 27;
pub const PLANISH_ERROR_INTERNAL: i32 = 28;
pub const PLANISH_LOG_DEBUG: i32 = 0;
pub const PLANISH_LOG_INFO: i32 = 1;
pub const PLANISH_LOG_WARNING: i32 = 2;
pub const PLANISH_LOG_ERROR: i32 = 3;
pub const PLANISH_MAX_RANK: usize = 16;
pub const PLANISH_STRING: i32 = 8;
pub const PLANISH_DEVICE_CPU: i32 = 0;
pub const PLANISH_DEVICE_CUDA: i32 = 1;
pub const PLANISH_KIND_UNKNOWN: i32 = 0;
pub const PLANISH_KIND_TENSOR: i32 = 1;
pub const PLANISH_KIND_SEQUENCE: i32 = 2;
pub const PLANISH_KIND_MAP: i32 = 3;
pub const PLANISH_KIND_MAP_SEQUENCE: i32 = 4;
pub const PLANISH_BUILD_NO_OPTIMIZE: u64 = 1;
pub const PLANISH_BUILD_TUNE: u64 = 2;
pub const PLANISH_LOAD_MMAP: u64 = 1;
pub const PLANISH_LOAD_NO_REBUILD: u64 = 2;
pub const PLANISH_LOAD_IGNORE_COMPILED: u64 = 4;
pub const PLANISH_SAVE_NO_OVERWRITE: u64 = 1;
pub const PLANISH_GENERATOR_NO_DRAFT: u64 = 1;
pub const PLANISH_BATCHING_DYNAMIC: u64 = 0;
pub const PLANISH_BATCHING_BASIC: u64 = 1;
pub const PLANISH_BATCHING_FIXED: u64 = 2;
pub const PLANISH_BATCHING_MEMOIZING: u64 = 3;
pub const PLANISH_INFERER_FIND_STATE: u64 = 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishPluginTensor {
    pub dtype: i32,
    pub rank: usize,
    pub shape: [i64; PLANISH_PLUGIN_MAX_RANK],
    pub data: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishPluginAttribute {
    pub name: *const c_char,
    pub count: usize,
    pub ints: *const i64,
    pub floats: *const f32,
    pub strings: *const *const c_char,
    pub string_lengths: *const usize,
    pub tensors: *const PlanishPluginTensor,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishPluginCall {
    pub attributes: *const PlanishPluginAttribute,
    pub attribute_count: usize,
    pub inputs: *const PlanishPluginTensor,
    pub input_count: usize,
    pub outputs: *mut PlanishPluginTensor,
    pub output_count: usize,
    pub user: *mut c_void,
}

pub type PlanishPluginFunction = Option<unsafe extern "C" fn(call: *const PlanishPluginCall) -> *const c_char>;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishPluginOperator {
    pub domain: *const c_char,
    pub name: *const c_char,
    pub since: i64,
    pub min_inputs: usize,
    pub max_inputs: usize,
    pub min_outputs: usize,
    pub max_outputs: usize,
    pub infer_types: PlanishPluginFunction,
    pub infer_shapes: PlanishPluginFunction,
    pub shape_inputs: u64,
    pub run: PlanishPluginFunction,
    pub user: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishPlugin {
    pub version: u32,
    pub operators: *const PlanishPluginOperator,
    pub operator_count: usize,
}

#[repr(C)]
pub struct PlanishError([u8; 0]);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishDiagnostic {
    pub code: i32,
    pub message: *const c_char,
    pub node_index: i64,
    pub node_name: *const c_char,
    pub op: *const c_char,
    pub opset: i64,
    pub path: *const *const c_char,
    pub path_count: usize,
}

pub type PlanishLogSink = Option<unsafe extern "C" fn(user: *mut c_void, severity: i32, message: *const c_char)>;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishBytes {
    pub data: *const c_char,
    pub size: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishTensor {
    pub dtype: i32,
    pub device: i32,
    pub rank: usize,
    pub shape: [i64; PLANISH_MAX_RANK],
    pub data: *const c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishValue {
    pub kind: i32,
    pub tensor: PlanishTensor,
    pub keys: PlanishTensor,
    pub items: *const *const PlanishValue,
    pub item_count: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishTensorInfo {
    pub name: *const c_char,
    pub kind: i32,
    pub dtype: i32,
    pub is_optional: i32,
    pub rank: i32,
    pub shape: *const i64,
    pub symbols: *const *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishSignature {
    pub inputs: *const *const PlanishTensorInfo,
    pub input_count: usize,
    pub outputs: *const *const PlanishTensorInfo,
    pub output_count: usize,
    pub overridable_inputs: *const *const PlanishTensorInfo,
    pub overridable_input_count: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishSource {
    pub struct_size: usize,
    pub path: *const c_char,
    pub bytes: *const c_void,
    pub byte_count: usize,
    pub data_folder: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishNamedInt {
    pub name: *const c_char,
    pub value: i64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishNamedText {
    pub name: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishNamedShape {
    pub name: *const c_char,
    pub rank: usize,
    pub shape: [i64; PLANISH_MAX_RANK],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishModelInfo {
    pub signature: *const PlanishSignature,
    pub format: *const c_char,
    pub ir_version: i64,
    pub opsets: *const PlanishNamedInt,
    pub opset_count: usize,
    pub metadata: *const PlanishNamedText,
    pub metadata_count: usize,
}

#[repr(C)]
pub struct PlanishEngine([u8; 0]);

pub type PlanishProgress = Option<unsafe extern "C" fn(user: *mut c_void, stage: *const c_char, fraction: f64) -> i32>;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishBuildOptions {
    pub struct_size: usize,
    pub flags: u64,
    pub dims: *const PlanishNamedInt,
    pub dim_count: usize,
    pub shapes: *const PlanishNamedShape,
    pub shape_count: usize,
    pub precision: *const c_char,
    pub keep_fp32: *const *const c_char,
    pub keep_fp32_count: usize,
    pub backends: *const *const c_char,
    pub backend_count: usize,
    pub targets: *const *const c_char,
    pub target_count: usize,
    pub disable: *const *const c_char,
    pub disable_count: usize,
    pub workspace: usize,
    pub cache: *const c_char,
    pub progress: PlanishProgress,
    pub user: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishLoadOptions {
    pub struct_size: usize,
    pub flags: u64,
    pub progress: PlanishProgress,
    pub user: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishEngineInfo {
    pub signature: *const PlanishSignature,
    pub backend: *const c_char,
    pub target: *const c_char,
    pub was_rebuilt: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishFallbackEvent {
    pub backend: *const c_char,
    pub code: i32,
    pub cause: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishFallbacks {
    pub backend: *const c_char,
    pub events: *const *const PlanishFallbackEvent,
    pub event_count: usize,
}

#[repr(C)]
pub struct PlanishContext([u8; 0]);

pub type PlanishTask = Option<unsafe extern "C" fn(argument: *mut c_void, index: usize)>;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishExecutor {
    pub concurrency: usize,
    pub parallel_for: Option<unsafe extern "C" fn(user: *mut c_void, count: usize, task: PlanishTask, argument: *mut c_void)>,
    pub user: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishAllocator {
    pub allocate: Option<unsafe extern "C" fn(user: *mut c_void, bytes: usize, alignment: usize) -> *mut c_void>,
    pub deallocate: Option<unsafe extern "C" fn(user: *mut c_void, memory: *mut c_void, bytes: usize)>,
    pub user: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishContextOptions {
    pub struct_size: usize,
    pub threads: usize,
    pub state: *const PlanishNamedText,
    pub state_count: usize,
    pub seed: *const u64,
    pub executor: *const PlanishExecutor,
    pub allocator: *const PlanishAllocator,
    pub stream: *mut c_void,
    pub kv_cache_type: i64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishRunOptions {
    pub struct_size: usize,
    pub timeout: f64,
    pub threads: usize,
}

#[repr(C)]
pub struct PlanishRun([u8; 0]);

pub type PlanishCompletion = Option<unsafe extern "C" fn(user: *mut c_void, error: *mut PlanishError, outputs: *const PlanishValue)>;

#[repr(C)]
pub struct PlanishGenerator([u8; 0]);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishGeneratorOptions {
    pub struct_size: usize,
    pub flags: u64,
    pub build: *const PlanishBuildOptions,
    pub context: *const PlanishContextOptions,
    pub context_length: i64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishGenerateOptions {
    pub struct_size: usize,
    pub max_tokens: *const i64,
    pub temperature: *const f64,
    pub top_k: *const i64,
    pub top_p: *const f64,
    pub repetition_penalty: *const f64,
    pub seed: *const u64,
    pub stop: *const i64,
    pub stop_count: usize,
}

#[repr(C)]
pub struct PlanishInferer([u8; 0]);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishNoise {
    pub input: *const c_char,
    pub seed: u64,
    pub constant: *const f32,
    pub generator: Option<unsafe extern "C" fn(user: *mut c_void, agent: u64, step: u64, row: *mut f32, count: usize)>,
    pub user: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishInfererOptions {
    pub struct_size: usize,
    pub batching: u64,
    pub sizes: *const usize,
    pub size_count: usize,
    pub noise: *const PlanishNoise,
    pub noise_count: usize,
    pub state: *const PlanishNamedText,
    pub state_count: usize,
    pub capacity: usize,
    pub context: *const PlanishContextOptions,
    pub flags: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishResults {
    pub agents: *const u64,
    pub agent_count: usize,
    pub outputs: *const PlanishTensor,
    pub output_count: usize,
    pub brain: u64,
    pub error: *const PlanishError,
}

#[repr(C)]
pub struct PlanishScheduler([u8; 0]);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanishSchedulerOptions {
    pub struct_size: usize,
    pub threads: usize,
    pub executor: *const PlanishExecutor,
    pub least_rows: usize,
}

unsafe extern "C" {
    pub fn planish_version() -> *const c_char;
    pub fn planish_error_code(error: *const PlanishError) -> i32;
    pub fn planish_error_message(error: *const PlanishError) -> *const c_char;
    pub fn planish_error_diagnostic(error: *const PlanishError, index: usize) -> *const PlanishDiagnostic;
    pub fn planish_error_free(error: *mut PlanishError);
    pub fn planish_code_name(code: i32) -> *const c_char;
    pub fn planish_set_log_sink(sink: PlanishLogSink, user: *mut c_void, least_severity: i32) -> *mut PlanishError;
    pub fn planish_register_plugin(plugin: *const PlanishPlugin) -> *mut PlanishError;
    pub fn planish_load_plugin(path: *const c_char) -> *mut PlanishError;
    pub fn planish_inspect(source: *const PlanishSource, info: *mut *const PlanishModelInfo) -> *mut PlanishError;
    pub fn planish_model_info_free(info: *const PlanishModelInfo);
    pub fn planish_check(source: *const PlanishSource, options: *const PlanishBuildOptions) -> *mut PlanishError;
    pub fn planish_build(source: *const PlanishSource, options: *const PlanishBuildOptions, engine: *mut *mut PlanishEngine) -> *mut PlanishError;
    pub fn planish_load(source: *const PlanishSource, options: *const PlanishLoadOptions, engine: *mut *mut PlanishEngine) -> *mut PlanishError;
    pub fn planish_engine_free(engine: *mut PlanishEngine);
    pub fn planish_engine_info(engine: *const PlanishEngine) -> *const PlanishEngineInfo;
    pub fn planish_engine_input_index(engine: *const PlanishEngine, name: *const c_char, index: *mut usize) -> *mut PlanishError;
    pub fn planish_engine_output_index(engine: *const PlanishEngine, name: *const c_char, index: *mut usize) -> *mut PlanishError;
    pub fn planish_engine_fallbacks(engine: *const PlanishEngine, fallbacks: *mut *const PlanishFallbacks) -> *mut PlanishError;
    pub fn planish_fallbacks_free(fallbacks: *const PlanishFallbacks);
    pub fn planish_engine_save(engine: *const PlanishEngine, path: *const c_char, flags: u64) -> *mut PlanishError;
    pub fn planish_engine_serialize(engine: *const PlanishEngine, bytes: *mut *const PlanishBytes) -> *mut PlanishError;
    pub fn planish_bytes_free(bytes: *const PlanishBytes);
    pub fn planish_context_new(engine: *const PlanishEngine, options: *const PlanishContextOptions, context: *mut *mut PlanishContext) -> *mut PlanishError;
    pub fn planish_context_free(context: *mut PlanishContext);
    pub fn planish_context_prepare(context: *mut PlanishContext, shapes: *const PlanishNamedShape, count: usize) -> *mut PlanishError;
    pub fn planish_context_set_input(context: *mut PlanishContext, index: usize, tensor: *const PlanishTensor) -> *mut PlanishError;
    pub fn planish_context_set_input_value(context: *mut PlanishContext, index: usize, value: *const PlanishValue) -> *mut PlanishError;
    pub fn planish_context_set_output(context: *mut PlanishContext, index: usize, memory: *mut c_void, capacity_bytes: usize, device: i32) -> *mut PlanishError;
    pub fn planish_context_clear(context: *mut PlanishContext) -> *mut PlanishError;
    pub fn planish_context_run(context: *mut PlanishContext, options: *const PlanishRunOptions) -> *mut PlanishError;
    pub fn planish_context_output(context: *mut PlanishContext, index: usize, tensor: *mut PlanishTensor) -> *mut PlanishError;
    pub fn planish_context_take_output(context: *mut PlanishContext, index: usize, value: *mut *const PlanishValue) -> *mut PlanishError;
    pub fn planish_value_free(value: *const PlanishValue);
    pub fn planish_context_cancel(context: *mut PlanishContext);
    pub fn planish_context_get_state(context: *mut PlanishContext, tensors: *mut PlanishTensor, count: usize) -> *mut PlanishError;
    pub fn planish_context_set_state(context: *mut PlanishContext, tensors: *const PlanishTensor, count: usize) -> *mut PlanishError;
    pub fn planish_context_truncate_state(context: *mut PlanishContext, index: usize, axis: i64, length: i64) -> *mut PlanishError;
    pub fn planish_context_reset_state(context: *mut PlanishContext) -> *mut PlanishError;
    pub fn planish_engine_run_async(engine: *const PlanishEngine, inputs: *const PlanishTensor, count: usize, options: *const PlanishRunOptions, done: PlanishCompletion, user: *mut c_void, run: *mut *mut PlanishRun) -> *mut PlanishError;
    pub fn planish_engine_run_values_async(engine: *const PlanishEngine, inputs: *const PlanishValue, count: usize, options: *const PlanishRunOptions, done: PlanishCompletion, user: *mut c_void, run: *mut *mut PlanishRun) -> *mut PlanishError;
    pub fn planish_run_cancel(run: *mut PlanishRun);
    pub fn planish_run_free(run: *mut PlanishRun);
    pub fn planish_generator_new(source: *const PlanishSource, options: *const PlanishGeneratorOptions, generator: *mut *mut PlanishGenerator) -> *mut PlanishError;
    pub fn planish_generator_free(generator: *mut PlanishGenerator);
    pub fn planish_generator_encode(generator: *mut PlanishGenerator, tensors: *const PlanishTensor, count: usize) -> *mut PlanishError;
    pub fn planish_generator_start(generator: *mut PlanishGenerator, prompt: *const i64, count: usize, options: *const PlanishGenerateOptions) -> *mut PlanishError;
    pub fn planish_generator_next(generator: *mut PlanishGenerator, token: *mut i64) -> *mut PlanishError;
    pub fn planish_generator_tokens(generator: *mut PlanishGenerator, tokens: *mut i64, capacity: usize, count: *mut usize) -> *mut PlanishError;
    pub fn planish_generator_rewind(generator: *mut PlanishGenerator, length: i64) -> *mut PlanishError;
    pub fn planish_generator_reset(generator: *mut PlanishGenerator) -> *mut PlanishError;
    pub fn planish_generator_cancel(generator: *mut PlanishGenerator);
    pub fn planish_inferer_new(engine: *const PlanishEngine, options: *const PlanishInfererOptions, inferer: *mut *mut PlanishInferer) -> *mut PlanishError;
    pub fn planish_inferer_free(inferer: *mut PlanishInferer);
    pub fn planish_inferer_signature(inferer: *const PlanishInferer) -> *const PlanishSignature;
    pub fn planish_inferer_begin_agent(inferer: *mut PlanishInferer, agent: u64) -> *mut PlanishError;
    pub fn planish_inferer_end_agent(inferer: *mut PlanishInferer, agent: u64) -> *mut PlanishError;
    pub fn planish_inferer_swap_model(inferer: *mut PlanishInferer, engine: *const PlanishEngine) -> *mut PlanishError;
    pub fn planish_inferer_push(inferer: *mut PlanishInferer, agent: u64, row: *const PlanishTensor, count: usize) -> *mut PlanishError;
    pub fn planish_inferer_execute(inferer: *mut PlanishInferer, results: *mut *const PlanishResults) -> *mut PlanishError;
    pub fn planish_inferer_clear(inferer: *mut PlanishInferer) -> *mut PlanishError;
    pub fn planish_scheduler_new(options: *const PlanishSchedulerOptions, scheduler: *mut *mut PlanishScheduler) -> *mut PlanishError;
    pub fn planish_scheduler_free(scheduler: *mut PlanishScheduler);
    pub fn planish_scheduler_add(scheduler: *mut PlanishScheduler, inferer: *const PlanishInferer, brain: *mut u64) -> *mut PlanishError;
    pub fn planish_scheduler_remove(scheduler: *mut PlanishScheduler, brain: u64) -> *mut PlanishError;
    pub fn planish_scheduler_push(scheduler: *mut PlanishScheduler, brain: u64, agent: u64, row: *const PlanishTensor, count: usize) -> *mut PlanishError;
    pub fn planish_scheduler_queued(scheduler: *mut PlanishScheduler, brain: u64, rows: *mut usize) -> *mut PlanishError;
    pub fn planish_scheduler_run(scheduler: *mut PlanishScheduler, seconds: f64) -> *mut PlanishError;
    pub fn planish_scheduler_results(scheduler: *const PlanishScheduler, index: usize) -> *const PlanishResults;
}
