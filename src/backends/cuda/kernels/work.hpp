// What our own kernels can be asked to do, as plain data. Sizes, offsets and strides count elements, and fit
// in 31 bits, since division is several times slower in 64.
#pragma once

#include "passes/fusion/operation.hpp"
#include "planish/dtype.hpp"

#ifdef __CUDACC__
#define PLANISH_ANYWHERE __host__ __device__ __forceinline__
#else
#define PLANISH_ANYWHERE inline
#endif

namespace planish::cuda {

inline constexpr int kMaxAxes = 8;
inline constexpr int kMaxInputs = 6;
inline constexpr int kMaxInstructions = 12;
/// Neighbouring elements that one thread takes, where sizes allow, so that it loads them at once.
inline constexpr int kLanes = 4;
/// The same in the kernels that matter most: 16 bytes of a 16-bit float.
inline constexpr int kVector = 8;

/// As in `CacheLayout`.
inline constexpr int kPageRows = 64;

/// Where one launch finds its tensors. Inputs that are left out are null.
struct Operands {
  const void* inputs[kMaxInputs]{};
  void* output = nullptr;
  void* second_output = nullptr;
  /// For a library.
  void* workspace = nullptr;
  /// Set to 1 by a kernel that meets an index out of range.
  int32_t* fault = nullptr;
};

/// A row-major grid of positions, and how several tensors are laid over it.
struct Grid {
  int32_t rank = 1;
  uint32_t count = 1;
  uint32_t sizes[kMaxAxes]{1};
  int32_t strides[kMaxInputs + 1][kMaxAxes]{};

  PLANISH_ANYWHERE int32_t offset(int tensor, uint32_t position) const {
    int32_t result = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      result += static_cast<int32_t>(position % sizes[axis]) * strides[tensor][axis];
      position /= sizes[axis];
    }
    return result + static_cast<int32_t>(position) * strides[tensor][0];
  }
};

/// An argument is the index of an input, or one of these.
inline constexpr int8_t kNoArgument = -1;
inline constexpr int8_t kLastResult = -2;

struct Instruction {
  Operation operation{};
  int8_t arguments[3]{kNoArgument, kNoArgument, kNoArgument};
};

/// A chain of elementwise instructions, in float32 or int64, on inputs of any type that broadcast.
struct Map {
  Grid grid{};
  Instruction instructions[kMaxInstructions]{};
  int32_t instruction_count = 0;
  DType input_types[kMaxInputs]{};
  DType output_type = DType::undefined;
  bool is_integral = false;
  bool has_lanes = false;
};

/// A chain of floats that needs no interpreter: after(before(x) * factor + addends), a vector at a time.
struct MultiplyAdd {
  /// For its grid and types.
  Map map{};
  /// Indices of inputs.
  int8_t x = kNoArgument, factor = kNoArgument, addends[2]{kNoArgument, kNoArgument};
  Operation before{}, after{};
};

/// Copies tensor 0 of the grid to tensor 1, in units of 1 to 16 bytes.
struct Copy {
  Grid grid{};
  int32_t from = 0;
  int32_t to = 0;
  int32_t unit = 1;
};

/// A copy that reads dense rows and writes dense columns. The grid runs over the other axes.
struct Transposition {
  Copy matrices{};
  int32_t rows = 0, columns = 0;
  /// From one row to the next in the source, and from one column to the next in the result.
  int32_t row_stride = 0, column_stride = 0;
};

/// Joins the inputs' rows, end to end. Lengths count units.
struct Concatenation {
  uint32_t rows = 0;
  /// Where each input's part of a row starts, and then where the last one ends.
  uint32_t starts[kMaxInputs + 1]{};
  int32_t input_count = 0;
  int32_t unit = 1;
};

/// Gives each pixel of an image 4 or 8 neighbouring channels, of which the extra ones are zero.
struct ChannelPadding {
  Grid pixels{};
  int32_t channel_stride = 0;
  int32_t channels = 0, padded_channels = 0;
  DType input_type = DType::undefined, output_type = DType::undefined;
};

/// Each output unit comes from tensor 0 of the grid, moved along some axes by a tuple that starts at
/// tensor 1.
struct Gather {
  Grid grid{};
  int32_t tuple_size = 1;
  int32_t lengths[kMaxAxes]{};
  int32_t strides[kMaxAxes]{};
  DType index_type = DType::int64;
  int32_t unit = 1;
};

/// A tensor seen as [outer, length, inner].
struct Lines {
  uint32_t outer = 1;
  uint32_t length = 1;
  uint32_t inner = 1;
};

/// Resizes one axis by tables as in `ResizeAxis`: input 1 has the int32 sources, and input 2 float32 weights.
struct Blend {
  Lines lines{};
  uint32_t output_length = 0;
  uint32_t taps = 0;
  DType input_type = DType::undefined;
  DType output_type = DType::undefined;
};

/// Works on each line along the middle axis. A group norm's inputs 1 and 2 are its scale and bias.
struct Rows {
  enum class Kind : uint8_t { sum, mean, max, min, softmax, log_softmax, group_norm };

  Kind kind = Kind::sum;
  DType dtype = DType::undefined;
  Lines lines{};
  float epsilon = 0;
  /// Consecutive lines cycle through this many sets of parameters, and each parameter serves `repeats`
  /// neighbouring elements.
  uint32_t groups = 1;
  uint32_t repeats = 1;
};

/// Layer or RMS normalisation of the dense rows of x + residual. That sum is the second output, if there is
/// one.
struct RowNorm {
  static constexpr int kX = 0, kResidual = 1, kScale = 2, kBias = 3;

  uint32_t rows = 0, length = 0;
  DType input_types[4]{};
  DType output_type = DType::undefined, sum_type = DType::undefined;
  float epsilon = 0;
  bool subtracts_mean = true;
};

/// Tap k of window i lies at `i * stride + k * dilation - pad`: in the input, or if transposed in the output.
struct WindowAxis {
  int32_t input = 1;
  int32_t output = 1;
  int32_t kernel = 1;
  int32_t stride = 1;
  int32_t dilation = 1;
  int32_t pad = 0;
  int32_t end_pad = 0;
};

/// The inputs of a MatMul or convolution. The last two are added before the activation.
inline constexpr int kData = 0, kWeights = 1, kBias = 2, kResidual = 3;

/// A window that slides over a channels-last image. Depthwise weights are [taps, channels], and the others
/// [output channels, taps, channels of a group].
struct SlidingWindow {
  enum class Kind : uint8_t { max, mean, mean_with_pads, depthwise, convolution, transposed_convolution };

  Kind kind = Kind::max;
  DType dtype = DType::undefined;
  uint32_t batch = 1;
  uint32_t channels = 1;
  uint32_t output_channels = 1;
  uint32_t groups = 1;
  /// Depth, height and width.
  WindowAxis axes[3]{};
  Operation activation{};
  bool has_vectors = false;
};

/// Softmax(q * k * scale + mask) * v, for each position of a grid whose tensors are those four and the
/// result.
struct Attention {
  static constexpr int kQueries = 0, kKeys = 1, kValues = 2, kMask = 3, kFirstKeys = 4, kEndKeys = 5,
                       kResult = 6;
  /// The deepest head whose tiles fit in the shared memory of every GPU.
  static constexpr int kMaxDepth = 128;

  /// Rows are tokens; the mask's columns are keys.
  struct Matrix {
    int32_t rows = 0;
    int32_t columns = 0;
    int32_t row_stride = 0;
    int32_t column_stride = 0;
    int32_t start = 0;
    DType dtype = DType::undefined;
    /// Whether its rows are dense, and made of whole, aligned vectors.
    bool has_vectors = false;
    /// From each `kPageRows` rows to the next.
    int32_t page_stride = 0;
  };

  Grid grid{};
  /// The bounds of the keys are int64, with one column. An input that is left out has no rows.
  Matrix matrices[kResult + 1]{};
  float scale = 1;
  bool zeroes_nan = false;
  bool zeroes_blind_rows = false;
};

/// Makes a decoder's longer cache from the new rows, the past, and perhaps how many rows of that each
/// sequence keeps, in int64. Rows after the new ones become zero.
struct CacheAppend {
  /// Of the heads, over the new rows.
  Grid heads{};
  int32_t heads_each = 1;
  int32_t fresh_rows = 0, fresh_row_stride = 0, fresh_column_stride = 0;
  int32_t past_rows = 0, rows = 0, columns = 0;
  /// Earlier rows are left alone.
  int32_t first_row = 0;
  /// Where the result's rows lie. The past is dense, unless the result is already in its memory.
  int32_t start = 0, head_stride = 0, page_stride = 0;
  bool is_in_place = false;
  DType dtype = DType::undefined, stored = DType::undefined;
};

/// `kRotate`, in float32.
struct Rotation {
  /// Of the rows, over the data and the tables.
  Grid rows{};
  int32_t size = 0, pairs = 0;
  bool has_table_per_feature = false, is_interleaved = false;
};

/// Attention for a few queries, with a block of threads for each query and each chunk of the keys. With more
/// than one chunk, the output is a record in float32 for each block.
struct SplitAttention {
  static constexpr int kChunkKeys = 128;
  /// A record has the chunk's largest score, the sum of its weights relative to that, and its weighted
  /// values.
  static constexpr int kPeak = 0, kTotal = 1, kSums = 2;

  Attention attention{};
  int32_t chunks = 1;
};

/// Makes the result of a `SplitAttention` from its records, which are input 0.
struct MergeChunks {
  SplitAttention split{};
};

/// In cuBLASLt's terms, which are column-major: D = scale * A * B. Row-major data times weights is the same
/// memory with the two swapped, so A is the weights and B the data.
struct Gemm {
  /// As it is stored. Columns are dense and follow one another.
  struct Matrix {
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t batch_stride = 0;
    bool operator==(const Matrix&) const = default;
  };

  Matrix a{}, b{}, d{};
  bool transposes_a = false;
  int32_t batch = 1;
  float scale = 1;
  /// One float type; or a 16-bit float with a float32 result; or int8 with an int32 result.
  DType dtype = DType::undefined, result_type = DType::undefined;
  bool operator==(const Gemm&) const = default;
};

/// Takes the zero points out of the int32 sums of an int8 GEMM. Given a scale, it goes on in float32.
struct IntegerEpilogue {
  /// The terms are the sum of each column of the weights, and then each column's zero point.
  static constexpr int kSums = 0, kTerms = 1, kBias = 2, kResidual = 3, kZeroPoint = 4, kScale = 5;

  uint32_t rows = 0, columns = 0;
  /// Of the sums. If the weights have zero points, the column after the last is the sum of the data's row.
  uint32_t pitch = 0;
  /// 128 if the data and its zero point were uint8, and that has been taken from the data.
  int32_t data_shift = 0;
  bool has_weight_zero_points = false;
  bool has_scale_per_column = false;
  Operation activation{};
};

}  // namespace planish::cuda
