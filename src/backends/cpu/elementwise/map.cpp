#include "backends/cpu/elementwise/map.hpp"

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {
namespace {

// A handful of blocks of this many values fit the first-level cache together.
constexpr int64_t kBlock = 1024;
// A row this long is worth a pass of its own, in which operands that repeat from row to row need no copying.
constexpr int64_t kLongRow = 192;

/// The output is seen as planes of rows, with as few axes as the operands allow. A block is some whole rows
/// of one plane, or part of one row.
struct Map {
  struct Operand {
    /// Its place among the program's operands, and among the node's inputs.
    size_t place, input;
    DType dtype;
    Ints strides;
  };

  Map(const BindRequest& request, Program code)
      : program(std::move(code)), result_type(request.outputs[0].dtype) {
    const Shape output = request.output_shape();
    for (size_t i = 0; i < program.operands.size(); ++i) {
      if (!program.reads(i)) continue;
      const InputRef input = program.operands[i];
      operands.push_back(
          {i, input.index, request.input_type(input), broadcast_strides(request.input_shape(input), output)});
    }
    for (auto& [operation, arguments] : program.instructions) {
      functions.push_back(kernels->find(operation.function));
      std::ranges::replace(arguments, Program::kUnused, int{arguments[0]});
    }
    merge_axes(output);
    const int64_t width = shape.back();
    const int64_t height = shape[shape.size() - 2];
    block_width = std::min(width, kBlock);
    block_height = width >= kLongRow ? 1 : std::min(height, kBlock / width);
    blocks_across = ceil_div(width, block_width);
    blocks_down = ceil_div(height, block_height);

    const double cycles =
        static_cast<double>(element_count(shape)) * static_cast<double>(program.instructions.size() + 1) / 4;
    const size_t threads = threads_for(cycles, request.threads);
    parts = Parts::for_threads(product(shape, 0, shape.size() - 2) * blocks_down * blocks_across, threads,
                               cycles);
    buffer_size = round_up(block_width * block_height, kPanel);
    parallel_for =
        ParallelFor(request, threads, static_cast<size_t>(assign_buffers() * buffer_size * kFloatBytes));
  }

  void merge_axes(const Shape& output) {
    size_t kept = 0;
    for (size_t axis = 0; axis < output.size(); ++axis) {
      if (output[axis] == 1) continue;
      const bool merges = kept > 0 && std::ranges::all_of(operands, [&](const Operand& operand) {
                            return operand.strides[kept - 1] == operand.strides[axis] * output[axis];
                          });
      merges ? void(shape.back() *= output[axis]) : shape.push_back(output[axis]);
      kept = shape.size();
      for (Operand& operand : operands) operand.strides[kept - 1] = operand.strides[axis];
    }
    const size_t missing = kept < 2 ? 2 - kept : 0;
    shape.insert(shape.begin(), missing, 1);
    for (Operand& operand : operands) {
      operand.strides.resize(kept);
      operand.strides.insert(operand.strides.begin(), missing, 0);
    }
  }

  /// Each operand has a buffer, and results share the rest. Returns how many there are.
  int64_t assign_buffers() {
    const size_t count = program.instructions.size();
    std::vector<size_t> last_use(program.operands.size() + count);
    for (size_t i = 0; i < count; ++i) {
      for (const int argument : program.instructions[i].arguments) last_use.at(argument) = i;
    }
    std::vector<size_t> busy_until;
    for (size_t i = 0; i < count; ++i) {
      auto free = std::ranges::find_if(busy_until, [i](size_t until) { return until <= i; });
      if (free == busy_until.end()) free = busy_until.insert(free, 0);
      *free = last_use[program.operands.size() + i];
      result_buffers.push_back(std::ssize(operands) + (free - busy_until.begin()));
    }
    return std::ssize(operands) + std::ssize(busy_until);
  }

  struct Block {
    int64_t plane, row, column, height, width;
  };

  int64_t offset_of(const Operand& operand, const Block& block) const {
    const size_t rank = shape.size();
    int64_t offset = block.row * operand.strides[rank - 2] + block.column * operand.strides[rank - 1];
    int64_t plane = block.plane;
    for (size_t axis = rank - 2; plane > 0; plane /= shape[axis]) {
      --axis;
      offset += plane % shape[axis] * operand.strides[axis];
    }
    return offset;
  }

  /// What a buffer holds, so that an operand that repeats is spread out only once.
  struct Held {
    int64_t offset = -1;
    int64_t count = 0;
  };

  const float* fetch(const Frame& frame, const Operand& operand, const Block& block, float* buffer,
                     Held& held) const {
    const int64_t offset = offset_of(operand, block);
    const int64_t row_stride = operand.strides[shape.size() - 2];
    const bool runs_along = operand.strides.back() == 1;
    const bool is_float = operand.dtype == DType::float32;
    if (is_float && runs_along && (block.height == 1 || row_stride == block.width))
      return frame.input(operand.input) + offset;
    if (held.offset == offset && held.count >= block.height * block.width) return buffer;
    held = {offset, block.height * block.width};
    const auto size = static_cast<int64_t>(element_size(operand.dtype));
    for (int64_t row = 0; row < block.height; ++row) {
      const std::byte* const from =
          frame.input<std::byte>(operand.input) + (offset + row * row_stride) * size;
      float* const to = buffer + row * block.width;
      if (!is_float) convert(operand.dtype, from, DType::float32, to, runs_along ? block.width : 1);
      const float* const values = is_float ? reinterpret_cast<const float*>(from) : to;
      if (!runs_along) kernels->fill(*values, to, block.width);
      if (runs_along && is_float) std::copy_n(values, block.width, to);
    }
    return buffer;
  }

  void run_blocks(const Frame& frame, Range blocks, float* buffers) const {
    std::array<const float*, kMaxMapOperands + kMaxMapInstructions> values;
    std::array<Held, kMaxMapOperands> held;
    const int64_t width = shape.back();
    const int64_t height = shape[shape.size() - 2];
    Block block{};
    if (blocks.first > 0) {
      const int64_t band = blocks.first / blocks_across;
      block = {band / blocks_down, band % blocks_down * block_height,
               blocks.first % blocks_across * block_width};
    }
    for (int64_t done = 0; done < blocks.count; ++done) {
      block.height = std::min(block_height, height - block.row);
      block.width = std::min(block_width, width - block.column);
      for (size_t i = 0; i < operands.size(); ++i) {
        values[operands[i].place] =
            fetch(frame, operands[i], block, buffers + static_cast<int64_t>(i) * buffer_size, held[i]);
      }
      const int64_t position = (block.plane * height + block.row) * width + block.column;
      const int64_t count = block.height * block.width;
      float* out = nullptr;
      for (size_t i = 0; i < program.instructions.size(); ++i) {
        const auto& [operation, arguments] = program.instructions[i];
        const bool is_result = i + 1 == program.instructions.size() && result_type == DType::float32;
        out = is_result ? frame.output() + position : buffers + result_buffers[i] * buffer_size;
        functions[i](operation, values[arguments[0]], values[arguments[1]], values[arguments[2]], out, count);
        values[program.operands.size() + i] = out;
      }
      if (result_type == DType::boolean)
        std::transform(out, out + count, frame.output<bool>() + position,
                       [](float value) { return value != 0; });
      block.column += block_width;
      if (block.column < width) continue;
      block.column = 0;
      block.row += block_height;
      if (block.row < height) continue;
      block.row = 0;
      ++block.plane;
    }
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      run_blocks(frame, parts[part], reinterpret_cast<float*>(scratch));
    });
  }

  Program program;
  DType result_type;
  const MapKernels* kernels = &map_kernels();
  /// One for each instruction.
  std::vector<MapKernel> functions;
  std::vector<Operand> operands;
  Shape shape;
  int64_t block_width, block_height, blocks_across, blocks_down, buffer_size;
  Ints result_buffers;
  Parts parts;
  ParallelFor parallel_for;
};

bool is_float_or_bool(DType dtype) {
  return dtype == DType::float32 || dtype == DType::boolean;
}

}  // namespace

std::optional<Program> runnable_program(const InferContext& facts) {
  const Node& node = facts.node();
  std::optional<Program> program = Program::of(facts);
  if (!program || node.is(ops::kMap)) return program;
  const auto is_readable = [&](InputRef operand) {
    const DType dtype = facts.dtype(operand.index);
    return is_float_or_bool(dtype) || (node.is("Cast") && is_integer(dtype));
  };
  const bool is_writable =
      is_float_or_bool(node.is("Cast") ? dtype_from_code(node.attrs.get_int("to")) : facts.dtype(0));
  const bool has_kernel = map_kernels().find(program->instructions[0].operation.function) != nullptr;
  return has_kernel && is_writable && std::ranges::all_of(program->operands, is_readable) ? program
                                                                                          : std::nullopt;
}

Call bind_map(const BindRequest& request) {
  std::optional<Program> program = runnable_program(request.facts());
  if (!program) return request.node.is("Cast") ? bind_float16_cast(request) : Call();
  Call call = call_of(Map(request, std::move(*program)), "elementwise");
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (request.has_input(i) && request.inputs[i]->dtype == request.outputs[0].dtype)
      call.overwritable.push_back(i);
  }
  return call;
}

}  // namespace planish::cpu
