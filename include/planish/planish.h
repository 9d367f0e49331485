/* The C interface, on which other languages build. What is compiled against it runs with every later release.
 *
 * - A function that can fail returns null, or an error that the caller frees. It then sets any handle that it
 *   was to give to null. No state is kept for a thread, so a caller may change threads between any two calls.
 * - Each handle holds on to what it needs, so handles may be freed in any order. Freeing null does nothing.
 * - A struct that starts with `struct_size` may gain fields. Set that to its `sizeof`, and leave what you do
 *   not use at zero, which is always the default. Null stands for options that are all defaults.
 * - A struct that the library hands out by pointer may gain fields too. No other struct ever changes.
 * - Arguments are read during the call and not kept, unless a comment says so.
 * - Text is UTF-8, paths included.
 * - Callbacks must return normally.
 */
#ifndef PLANISH_H
#define PLANISH_H

#include <stddef.h>
#include <stdint.h>

#include "planish/plugin.h" /* Element types. */

#ifdef __cplusplus
extern "C" {
#endif

/* The release: "0.1.0". */
const char* planish_version(void);

/* Errors */

#define PLANISH_OK 0
#define PLANISH_ERROR_FILE_NOT_FOUND 1
#define PLANISH_ERROR_IS_A_DIRECTORY 2
#define PLANISH_ERROR_FILE_EXISTS 3
#define PLANISH_ERROR_IO_ERROR 4
#define PLANISH_ERROR_EMPTY_FILE 5
#define PLANISH_ERROR_TRUNCATED_FILE 6
#define PLANISH_ERROR_GIT_LFS_POINTER 7
#define PLANISH_ERROR_HTML_PAGE 8
#define PLANISH_ERROR_PYTORCH_CHECKPOINT 9
#define PLANISH_ERROR_UNKNOWN_FORMAT 10
#define PLANISH_ERROR_INVALID_MODEL 11
#define PLANISH_ERROR_EXTERNAL_DATA 12
#define PLANISH_ERROR_UNSUPPORTED_OPERATOR 13
#define PLANISH_ERROR_INVALID_NODE 14
#define PLANISH_ERROR_MISSING_PLUGIN 15
#define PLANISH_ERROR_INVALID_OPTION 16
#define PLANISH_ERROR_INVALID_INPUT 17
#define PLANISH_ERROR_DAMAGED_ENGINE 18
#define PLANISH_ERROR_INCOMPATIBLE_ENGINE 19
#define PLANISH_ERROR_BACKEND_UNAVAILABLE 20
#define PLANISH_ERROR_WORKSPACE_EXCEEDED 21
#define PLANISH_ERROR_LIMIT_EXCEEDED 22
#define PLANISH_ERROR_OUT_OF_MEMORY 23
#define PLANISH_ERROR_CONTEXT_BUSY 24
#define PLANISH_ERROR_CANCELLED 25
#define PLANISH_ERROR_TIMEOUT 26
#define PLANISH_ERROR_RUN_FAILED 27
#define PLANISH_ERROR_INTERNAL 28

typedef struct PlanishError PlanishError;

/* One problem, and the node that has it if any does. No string is null. */
typedef struct PlanishDiagnostic {
  int32_t code;
  const char* message;
  /* Position in its graph in the file; -1 where no node is at fault. */
  int64_t node_index;
  const char* node_name;
  const char* op;
  int64_t opset;
  /* The subgraphs and functions around the node, outermost first. */
  const char* const* path;
  size_t path_count;
} PlanishDiagnostic;

/* That of the first diagnostic; PLANISH_OK for null. A later release may add codes. */
int32_t planish_error_code(const PlanishError* error);
/* All the diagnostics, as text. It lasts as long as the error, and so does a diagnostic. */
const char* planish_error_message(const PlanishError* error);
/* Null past the last. An error has at least one. */
const PlanishDiagnostic* planish_error_diagnostic(const PlanishError* error, size_t index);
void planish_error_free(PlanishError* error);
/* "file_not_found". */
const char* planish_code_name(int32_t code);

/* The log and plugins, which serve the whole process */

#define PLANISH_LOG_DEBUG 0
#define PLANISH_LOG_INFO 1
#define PLANISH_LOG_WARNING 2
#define PLANISH_LOG_ERROR 3

typedef void (*PlanishLogSink)(void* user, int32_t severity, const char* message);

/* Keeps the sink, and calls it from whichever thread has a message. With null the library is silent. */
PlanishError* planish_set_log_sink(PlanishLogSink sink, void* user, int32_t least_severity);

/* Keeps the table. */
PlanishError* planish_register_plugin(const PlanishPlugin* plugin);
PlanishError* planish_load_plugin(const char* path);

/* Tensors */

#define PLANISH_MAX_RANK 16
/* An element type, whose elements are `PlanishBytes`. */
#define PLANISH_STRING 8

#define PLANISH_DEVICE_CPU 0
#define PLANISH_DEVICE_CUDA 1

typedef struct PlanishBytes {
  const char* data;
  size_t size;
} PlanishBytes;

/* A dense row-major array in someone else's memory. A type narrower than a byte takes a whole one. */
typedef struct PlanishTensor {
  int32_t dtype;
  int32_t device;
  size_t rank;
  int64_t shape[PLANISH_MAX_RANK];
  const void* data;
} PlanishTensor;

#define PLANISH_KIND_UNKNOWN 0
#define PLANISH_KIND_TENSOR 1
#define PLANISH_KIND_SEQUENCE 2
#define PLANISH_KIND_MAP 3
#define PLANISH_KIND_MAP_SEQUENCE 4

/* An input or output of any kind. A field that its kind does not use is zero. It gains no fields. */
typedef struct PlanishValue {
  /* PLANISH_KIND_TENSOR, _MAP or _SEQUENCE (of maps too); _UNKNOWN for an absent optional. */
  int32_t kind;
  /* A tensor itself, or a map's values. */
  PlanishTensor tensor;
  /* A map's keys: a vector, as its values are. */
  PlanishTensor keys;
  const struct PlanishValue* const* items;
  size_t item_count;
} PlanishValue;

/* An input or output. */
typedef struct PlanishTensorInfo {
  const char* name;
  int32_t kind;
  int32_t dtype;
  int32_t is_optional;
  /* -1 if it is unknown. */
  int32_t rank;
  /* For each axis, its size or -1, and its symbol or "". */
  const int64_t* shape;
  const char* const* symbols;
} PlanishTensorInfo;

/* Wherever a function takes the index of an input or output, it is a position here. */
typedef struct PlanishSignature {
  const PlanishTensorInfo* const* inputs;
  size_t input_count;
  const PlanishTensorInfo* const* outputs;
  size_t output_count;
  /* Inputs that have a default, and need not be set. Their indices start at `input_count`. */
  const PlanishTensorInfo* const* overridable_inputs;
  size_t overridable_input_count;
} PlanishSignature;

/* Models */

typedef struct PlanishSource {
  size_t struct_size;
  /* A path, or if that is null, bytes. */
  const char* path;
  const void* bytes;
  size_t byte_count;
  /* Where external data is, if not beside the model's file. */
  const char* data_folder;
} PlanishSource;

typedef struct PlanishNamedInt {
  const char* name;
  int64_t value;
} PlanishNamedInt;

typedef struct PlanishNamedText {
  const char* name;
  const char* value;
} PlanishNamedText;

typedef struct PlanishNamedShape {
  const char* name;
  size_t rank;
  int64_t shape[PLANISH_MAX_RANK];
} PlanishNamedShape;

typedef struct PlanishModelInfo {
  const PlanishSignature* signature;
  /* "onnx", "engine" or "nnef". More may be added. */
  const char* format;
  int64_t ir_version;
  /* The default domain is "". */
  const PlanishNamedInt* opsets;
  size_t opset_count;
  const PlanishNamedText* metadata;
  size_t metadata_count;
} PlanishModelInfo;

/* Describes a model or an engine without building it or reading its weights. */
PlanishError* planish_inspect(const PlanishSource* source, const PlanishModelInfo** info);
void planish_model_info_free(const PlanishModelInfo* info);

/* Engines. One never changes, and any number of threads may use it at once. */

typedef struct PlanishEngine PlanishEngine;

/* Called on the thread that does the work. Any result but 0 stops it, with PLANISH_ERROR_CANCELLED. */
typedef int32_t (*PlanishProgress)(void* user, const char* stage, double fraction);

/* No rewrites, and reference kernels only. */
#define PLANISH_BUILD_NO_OPTIMIZE 1
/* Lets a GPU backend time its algorithms. */
#define PLANISH_BUILD_TUNE 2

typedef struct PlanishBuildOptions {
  size_t struct_size;
  uint64_t flags;
  /* Sizes for symbolic dimensions. */
  const PlanishNamedInt* dims;
  size_t dim_count;
  /* One entry fixes an input. Three of one name are its smallest, usual and largest shapes. */
  const PlanishNamedShape* shapes;
  size_t shape_count;
  /* "fp32" by default. */
  const char* precision;
  /* Names of nodes that stay in fp32. */
  const char* const* keep_fp32;
  size_t keep_fp32_count;
  /* In order of fallback; "cpu" by default. */
  const char* const* backends;
  size_t backend_count;
  /* Such as "avx2" and "neon"; this machine by default. */
  const char* const* targets;
  size_t target_count;
  /* Names of optimisations to switch off. */
  const char* const* disable;
  size_t disable_count;
  /* The cap on a context's working memory, in bytes; 4 GiB by default. */
  size_t workspace;
  /* A folder of engines. */
  const char* cache;
  PlanishProgress progress;
  void* user;
} PlanishBuildOptions;

/* Uses the weights where they lie in the file, which must then be replaced only by a rename. */
#define PLANISH_LOAD_MMAP 1
/* Refuses an engine that was compiled for another machine or release. */
#define PLANISH_LOAD_NO_REBUILD 2
/* Builds the model inside the file. This is the way to open an engine that is not trusted. */
#define PLANISH_LOAD_IGNORE_COMPILED 4

typedef struct PlanishLoadOptions {
  size_t struct_size;
  uint64_t flags;
  PlanishProgress progress;
  void* user;
} PlanishLoadOptions;

typedef struct PlanishEngineInfo {
  const PlanishSignature* signature;
  /* The backend that it began on, and the instruction set or device. */
  const char* backend;
  const char* target;
  /* Whether loading had to compile it again. */
  int32_t was_rebuilt;
} PlanishEngineInfo;

/* A backend that was passed over for the next in the list. */
typedef struct PlanishFallbackEvent {
  const char* backend;
  int32_t code;
  const char* cause;
} PlanishFallbackEvent;

typedef struct PlanishFallbacks {
  /* The backend that runs the engine now. */
  const char* backend;
  /* Oldest first. */
  const PlanishFallbackEvent* const* events;
  size_t event_count;
} PlanishFallbacks;

#define PLANISH_SAVE_NO_OVERWRITE 1

/* An error lists everything that would stop a build. */
PlanishError* planish_check(const PlanishSource* source, const PlanishBuildOptions* options);
PlanishError* planish_build(const PlanishSource* source, const PlanishBuildOptions* options,
                            PlanishEngine** engine);
/* A model is built with the default options. */
PlanishError* planish_load(const PlanishSource* source, const PlanishLoadOptions* options,
                           PlanishEngine** engine);
void planish_engine_free(PlanishEngine* engine);

/* It lasts as long as the handle. */
const PlanishEngineInfo* planish_engine_info(const PlanishEngine* engine);
PlanishError* planish_engine_input_index(const PlanishEngine* engine, const char* name, size_t* index);
PlanishError* planish_engine_output_index(const PlanishEngine* engine, const char* name, size_t* index);
/* As they are now: a run that fails on one backend can add to them. */
PlanishError* planish_engine_fallbacks(const PlanishEngine* engine, const PlanishFallbacks** fallbacks);
void planish_fallbacks_free(const PlanishFallbacks* fallbacks);

/* A failure leaves the old file whole. */
PlanishError* planish_engine_save(const PlanishEngine* engine, const char* path, uint64_t flags);
PlanishError* planish_engine_serialize(const PlanishEngine* engine, const PlanishBytes** bytes);
/* For those that `planish_engine_serialize` gave. */
void planish_bytes_free(const PlanishBytes* bytes);

/* Contexts. One has one caller at a time: a second gets PLANISH_ERROR_CONTEXT_BUSY. */

typedef struct PlanishContext PlanishContext;

typedef void (*PlanishTask)(void* argument, size_t index);

/* The host's job system. It is copied; `user` must last as long as what it is given to. */
typedef struct PlanishExecutor {
  /* How many tasks can run at once. */
  size_t concurrency;
  /* Calls `task(argument, i)` once for each i below `count`, on any threads and in any order, and returns
   * when all have. Tasks never wait for each other. */
  void (*parallel_for)(void* user, size_t count, PlanishTask task, void* argument);
  void* user;
} PlanishExecutor;

/* The host's source of working memory. It is copied in the same way. */
typedef struct PlanishAllocator {
  /* Null if there is none to be had. */
  void* (*allocate)(void* user, size_t bytes, size_t alignment);
  void (*deallocate)(void* user, void* memory, size_t bytes);
  void* user;
} PlanishAllocator;

typedef struct PlanishContextOptions {
  size_t struct_size;
  /* By default the cores available, or the executor's concurrency. */
  size_t threads;
  /* Inputs that are kept from run to run, each with the output that gives its next value. */
  const PlanishNamedText* state;
  size_t state_count;
  /* For random operators. */
  const uint64_t* seed;
  const PlanishExecutor* executor;
  const PlanishAllocator* allocator;
  /* For a GPU engine, the caller's `cudaStream_t`. */
  void* stream;
  /* How a decoder's keys and values are stored: PLANISH_FLOAT32 by default, PLANISH_FLOAT16 or PLANISH_INT8.
   */
  int64_t kv_cache_type;
} PlanishContextOptions;

typedef struct PlanishRunOptions {
  size_t struct_size;
  /* Seconds after which the run stops, with PLANISH_ERROR_TIMEOUT; by default, never. */
  double timeout;
  /* For `planish_engine_run_async`; by default, a share of the cores. */
  size_t threads;
} PlanishRunOptions;

PlanishError* planish_context_new(const PlanishEngine* engine, const PlanishContextOptions* options,
                                  PlanishContext** context);
void planish_context_free(PlanishContext* context);

/* Picks kernels and takes memory ahead of the first run. Inputs of fixed shape may be left out. */
PlanishError* planish_context_prepare(PlanishContext* context, const PlanishNamedShape* shapes, size_t count);
/* Keeps the pointer to the elements until the input is set again; strings are copied. Null leaves out an
 * optional input, and gives an overridable one its default again. */
PlanishError* planish_context_set_input(PlanishContext* context, size_t index, const PlanishTensor* tensor);
/* The way to pass sequences and maps. It copies the whole value, which must be on the CPU. */
PlanishError* planish_context_set_input_value(PlanishContext* context, size_t index,
                                              const PlanishValue* value);
/* Has a numeric output written here from now on; null restores the context's own memory. */
PlanishError* planish_context_set_output(PlanishContext* context, size_t index, void* memory,
                                         size_t capacity_bytes, int32_t device);
/* Forgets all the inputs and the output buffers that were set. */
PlanishError* planish_context_clear(PlanishContext* context);
PlanishError* planish_context_run(PlanishContext* context, const PlanishRunOptions* options);
/* The elements last until the next run. An absent optional has a `dtype` of 0. */
PlanishError* planish_context_output(PlanishContext* context, size_t index, PlanishTensor* tensor);
/* The way to read sequences and maps. The value outlasts later runs and the context, unless it lies in a
 * buffer that `planish_context_set_output` gave. */
PlanishError* planish_context_take_output(PlanishContext* context, size_t index, const PlanishValue** value);
/* For those that `planish_context_take_output` or a completion gave, and not for their items. */
void planish_value_free(const PlanishValue* value);
/* Stops the run in progress, if there is one. Any thread may call it. */
void planish_context_cancel(PlanishContext* context);

/* These take a tensor for each of the engine's inputs. A `dtype` of 0 marks one that is not state, or is to
 * stay as it is. Both copy; what is read lasts until the state is read again. */
PlanishError* planish_context_get_state(PlanishContext* context, PlanishTensor* tensors, size_t count);
PlanishError* planish_context_set_state(PlanishContext* context, const PlanishTensor* tensors, size_t count);
/* Keeps the first `length` positions along an axis of the state that this input is. */
PlanishError* planish_context_truncate_state(PlanishContext* context, size_t index, int64_t axis,
                                             int64_t length);
/* The next run starts from zeros. */
PlanishError* planish_context_reset_state(PlanishContext* context);

/* Runs that the caller does not wait for. They share the engine's pool of contexts. */

typedef struct PlanishRun PlanishRun;
/* Called once, on one of Planish's threads, and must not wait for another run. It gets an error, or else a
 * sequence of the outputs in the engine's order, and must free whichever it gets. */
typedef void (*PlanishCompletion)(void* user, PlanishError* error, const PlanishValue* outputs);

/* Copies the inputs, which are in the engine's order; a `dtype` of 0 leaves one out. If it returns an error,
 * `done` is not called. `run` may be null, and the engine may be freed at once. */
PlanishError* planish_engine_run_async(const PlanishEngine* engine, const PlanishTensor* inputs, size_t count,
                                       const PlanishRunOptions* options, PlanishCompletion done, void* user,
                                       PlanishRun** run);
/* The same for inputs of any kind. One of PLANISH_KIND_UNKNOWN is left out. */
PlanishError* planish_engine_run_values_async(const PlanishEngine* engine, const PlanishValue* inputs,
                                              size_t count, const PlanishRunOptions* options,
                                              PlanishCompletion done, void* user, PlanishRun** run);
/* Unless the run ends first, its completion gets PLANISH_ERROR_CANCELLED. Any thread may call it. */
void planish_run_cancel(PlanishRun* run);
/* The run goes on. */
void planish_run_free(PlanishRun* run);

/* Text generation, on token ids. A generator has one caller at a time. */

typedef struct PlanishGenerator PlanishGenerator;

/* Does not guess tokens from earlier text. */
#define PLANISH_GENERATOR_NO_DRAFT 1u

typedef struct PlanishGeneratorOptions {
  size_t struct_size;
  uint64_t flags;
  const PlanishBuildOptions* build;
  const PlanishContextOptions* context;
  /* By default what the model's configuration says, or else no limit. */
  int64_t context_length;
} PlanishGeneratorOptions;

/* What is null is taken from the model's configuration. */
typedef struct PlanishGenerateOptions {
  size_t struct_size;
  const int64_t* max_tokens;
  /* 0 chooses the likeliest token. */
  const double* temperature;
  const int64_t* top_k;
  const double* top_p;
  const double* repetition_penalty;
  const uint64_t* seed;
  /* Tokens that end the text, and are not part of it. For none, give any pointer and a count of 0. */
  const int64_t* stop;
  size_t stop_count;
} PlanishGenerateOptions;

/* The source's path may be a folder from onnxruntime-genai's builder or from optimum. */
PlanishError* planish_generator_new(const PlanishSource* source, const PlanishGeneratorOptions* options,
                                    PlanishGenerator** generator);
void planish_generator_free(PlanishGenerator* generator);

/* Runs the encoder on a tensor for each of its inputs, and forgets the tokens held. */
PlanishError* planish_generator_encode(PlanishGenerator* generator, const PlanishTensor* tensors,
                                       size_t count);
/* Adds the prompt to the tokens held, for `planish_generator_next` to go on from. */
PlanishError* planish_generator_start(PlanishGenerator* generator, const int64_t* prompt, size_t count,
                                      const PlanishGenerateOptions* options);
/* Gives one more token, or -1 at the end. */
PlanishError* planish_generator_next(PlanishGenerator* generator, int64_t* token);
/* Gives the number of tokens held, and copies as many of them as fit. */
PlanishError* planish_generator_tokens(PlanishGenerator* generator, int64_t* tokens, size_t capacity,
                                       size_t* count);
/* Keeps the first `length` tokens, and what was computed for them. */
PlanishError* planish_generator_rewind(PlanishGenerator* generator, int64_t length);
PlanishError* planish_generator_reset(PlanishGenerator* generator);
/* Stops the generation in progress. Any thread may call it. */
void planish_generator_cancel(PlanishGenerator* generator);

/* Inferers: a policy for many agents, each of which has one row of every input and output. An inferer has one
 * caller at a time, through its scheduler too. */

typedef struct PlanishInferer PlanishInferer;

/* Sizes chosen for the model. */
#define PLANISH_BATCHING_DYNAMIC 0
/* One row at a time. */
#define PLANISH_BATCHING_BASIC 1
/* A batch is split into the given sizes and 1. */
#define PLANISH_BATCHING_FIXED 2
/* Each batch in one run. The given sizes are prepared at once, and others on first sight. */
#define PLANISH_BATCHING_MEMOIZING 3

/* Hides an input, and fills it with normal noise that depends on the seed, the agent and its step. */
typedef struct PlanishNoise {
  const char* input;
  uint64_t seed;
  /* Either may take the place of the noise. The generator is kept, and called where the model runs. */
  const float* constant;
  void (*generator)(void* user, uint64_t agent, uint64_t step, float* row, size_t count);
  void* user;
} PlanishNoise;

/* Adds to `state` the pairs whose names say so, such as "h_in" and "h_out". */
#define PLANISH_INFERER_FIND_STATE 1

typedef struct PlanishInfererOptions {
  size_t struct_size;
  uint64_t batching;
  const size_t* sizes;
  size_t size_count;
  const PlanishNoise* noise;
  size_t noise_count;
  /* Inputs that are hidden and kept for each agent, each with the output that gives its next value. */
  const PlanishNamedText* state;
  size_t state_count;
  /* Takes the memory for this many rows at once. */
  size_t capacity;
  /* Its own `state` must be empty. */
  const PlanishContextOptions* context;
  uint64_t flags;
} PlanishInfererOptions;

/* The rows that ran, in the order in which they were pushed. */
typedef struct PlanishResults {
  const uint64_t* agents;
  size_t agent_count;
  /* Each has a row for every one of those agents. */
  const PlanishTensor* outputs;
  size_t output_count;
  /* From a scheduler: the inferer's number, and why it failed if it did. Its other rows are still queued. */
  uint64_t brain;
  const PlanishError* error;
} PlanishResults;

PlanishError* planish_inferer_new(const PlanishEngine* engine, const PlanishInfererOptions* options,
                                  PlanishInferer** inferer);
void planish_inferer_free(PlanishInferer* inferer);

/* Of one row, without what is hidden. It lasts as long as the handle. */
const PlanishSignature* planish_inferer_signature(const PlanishInferer* inferer);
/* Starts from a state of zeros. With state, an agent's rows are refused until this is called. */
PlanishError* planish_inferer_begin_agent(PlanishInferer* inferer, uint64_t agent);
/* Also drops any rows of it that are queued. */
PlanishError* planish_inferer_end_agent(PlanishInferer* inferer, uint64_t agent);
/* Goes on with another model that has the same inputs and outputs. Agents and queued rows stay. */
PlanishError* planish_inferer_swap_model(PlanishInferer* inferer, const PlanishEngine* engine);

/* Copies a row: one tensor for each input, in order. Only its type and its number of elements matter. */
PlanishError* planish_inferer_push(PlanishInferer* inferer, uint64_t agent, const PlanishTensor* row,
                                   size_t count);
/* Runs the batch and empties it; or fails, and keeps it. Results last until this is called again. */
PlanishError* planish_inferer_execute(PlanishInferer* inferer, const PlanishResults** results);
PlanishError* planish_inferer_clear(PlanishInferer* inferer);

/* Schedulers: many inferers within the time that a frame can spare. One has one caller at a time. */

typedef struct PlanishScheduler PlanishScheduler;

typedef struct PlanishSchedulerOptions {
  size_t struct_size;
  /* How many models run at once; by default 1, or the executor's concurrency. */
  size_t threads;
  const PlanishExecutor* executor;
  /* A queue is not cut into parts smaller than this; 8 by default. */
  size_t least_rows;
} PlanishSchedulerOptions;

PlanishError* planish_scheduler_new(const PlanishSchedulerOptions* options, PlanishScheduler** scheduler);
void planish_scheduler_free(PlanishScheduler* scheduler);

/* Gives the inferer a number. Its agents are still begun and ended through its own handle. */
PlanishError* planish_scheduler_add(PlanishScheduler* scheduler, const PlanishInferer* inferer,
                                    uint64_t* brain);
PlanishError* planish_scheduler_remove(PlanishScheduler* scheduler, uint64_t brain);
/* As `planish_inferer_push`, but the row of an agent who is still queued is replaced. */
PlanishError* planish_scheduler_push(PlanishScheduler* scheduler, uint64_t brain, uint64_t agent,
                                     const PlanishTensor* row, size_t count);
PlanishError* planish_scheduler_queued(PlanishScheduler* scheduler, uint64_t brain, size_t* rows);
/* Runs the oldest rows, and then whatever is expected to fit in the time; all of them for INFINITY. */
PlanishError* planish_scheduler_run(PlanishScheduler* scheduler, double seconds);
/* Of each inferer that ran or failed; null past the last. They last until the next run or removal. */
const PlanishResults* planish_scheduler_results(const PlanishScheduler* scheduler, size_t index);

#ifdef __cplusplus
}
#endif

#endif
