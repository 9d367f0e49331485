// Everything that a GPU can be asked to do, as plain data. Sizes, offsets and strides count elements, and fit
// in 31 bits, since division is several times slower in 64.
#pragma once

#include <variant>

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

/// Where one launch finds its tensors. Inputs that are left out are null.
struct Operands {
  const void* inputs[kMaxInputs]{};
  void* output = nullptr;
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
  int32_t strides[kMaxInputs][kMaxAxes]{};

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

/// Copies tensor 0 of the grid to tensor 1, in units of 1 to 16 bytes.
struct Copy {
  Grid grid{};
  int32_t from = 0;
  int32_t to = 0;
  int32_t unit = 1;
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

/// Works on each line along the middle axis. A norm's inputs 1 and 2 are its scale and bias.
struct Rows {
  enum class Kind : uint8_t { sum, mean, max, min, softmax, log_softmax, layer_norm, rms_norm };

  Kind kind = Kind::sum;
  DType dtype = DType::undefined;
  Lines lines{};
  float epsilon = 0;
  /// Consecutive lines cycle through this many sets of parameters, and each parameter serves `repeats`
  /// neighbouring elements.
  uint32_t groups = 1;
  uint32_t repeats = 1;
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
  bool has_lanes = false;
};

/// Softmax(q * k * scale + mask) * v, for each position of a grid whose tensors are those four and the
/// result.
struct Attention {
  static constexpr int kQueries = 0, kKeys = 1, kValues = 2, kMask = 3, kResult = 4;
  /// The deepest head whose tiles fit in the shared memory of every GPU.
  static constexpr int kMaxDepth = 128;

  /// Rows are tokens; the mask's columns are keys.
  struct Matrix {
    int32_t rows = 0;
    int32_t columns = 0;
    int32_t row_stride = 0;
    int32_t column_stride = 0;
    bool has_lanes = false;
  };

  Grid grid{};
  Matrix matrices[5]{};
  DType dtype = DType::undefined;
  DType mask_type = DType::undefined;
  float scale = 1;
  bool zeroes_nan = false;
};

/// What a library is to add and apply to its sums, and how it may multiply.
struct LibraryOptions {
  DType dtype = DType::undefined;
  bool has_bias = false;
  bool has_residual = false;
  /// Identity; or in a 16-bit type, Clip from 0 up for a convolution and GeluTanh for a MatMul.
  Function activation = "Identity"_fn;
  bool allows_tf32 = false;
};

/// In cuBLASLt's terms, which are column-major: D = scale * A * B + C, and the bias runs down D's columns.
/// Row-major data times weights is the same memory with the two swapped, so A is the weights and B the data.
struct LibraryMatMul {
  /// Columns are dense and follow one another.
  struct Matrix {
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t batch_stride = 0;
  };

  LibraryOptions options{};
  Matrix a{}, b{}, d{};
  int32_t batch = 1;
  float scale = 1;
};

/// The same MatMul by a kernel of ours, with nothing added or applied.
struct DirectMatMul : LibraryMatMul {};

/// In cuDNN's terms: sizes are listed as batch, channels and then space, whatever the strides.
struct LibraryConvolution {
  struct Layout {
    int64_t sizes[5]{};
    int64_t strides[5]{};
  };

  LibraryOptions options{};
  /// 2 or 3.
  int64_t spatial_rank = 2;
  Layout image{}, weights{}, bias{}, result{};
  int64_t strides[3]{}, dilations[3]{}, pads[3]{}, end_pads[3]{};
};

using Work = std::variant<Map, Copy, Gather, Blend, Rows, SlidingWindow, Attention, DirectMatMul,
                          LibraryMatMul, LibraryConvolution>;

}  // namespace planish::cuda
