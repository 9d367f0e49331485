#include "backends/cpu/elementwise/map.hpp"

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {
namespace {

// A handful of blocks of this many bytes fit the first-level cache together.
constexpr int64_t kBlockBytes = 4096;
// A row this long is worth a pass of its own, in which operands that repeat from row to row need no copying.
constexpr int64_t kLongRow = 192;

/// The kernels for one type to compute in, which is held as `T`.
template <class T>
struct Arithmetic {
  DType dtype;
  const MapKernelsOf<T>& kernels;
};

/// Joins two neighbouring instructions into one pass, where there is a kernel for the pair and nothing else
/// reads the first one's result. The pair rounds as the two do.
template <class T>
void join_pairs(Program& program, const MapKernelsOf<T>& kernels) {
  constexpr std::array<std::array<Function, 3>, 2> kPairs{
      {{"Mul"_fn, "Add"_fn, "MulAdd"_fn}, {"Max"_fn, "Min"_fn, "Between"_fn}}};
  auto& instructions = program.instructions;
  for (size_t i = 0; i + 1 < instructions.size(); ++i) {
    const auto result = static_cast<int>(program.operands.size() + i);
    Program::Instruction &first = instructions[i], &second = instructions[i + 1];
    const auto* const pair = std::ranges::find_if(kPairs, [&](const auto& names) {
      return names[0] == first.operation.function && names[1] == second.operation.function;
    });
    int64_t reads = 0;
    for (const Program::Instruction& reader : instructions)
      reads += std::ranges::count(reader.arguments, result);
    if (pair == kPairs.end() || kernels.find(pair->back()) == nullptr || reads != 1 ||
        std::ranges::count(second.arguments, result) == 0)
      continue;
    first.operation.function = pair->back();
    first.arguments[2] = second.arguments[second.arguments[0] == result ? 1 : 0];
    instructions.erase(instructions.begin() + static_cast<ptrdiff_t>(i) + 1);
    for (Program::Instruction& later : instructions) {
      for (int& argument : later.arguments) argument -= argument > result ? 1 : 0;
    }
  }
}

/// Computes in `T`. The output is seen as planes of rows, with as few axes as the operands allow. A block is
/// some whole rows of one plane, or part of one row.
template <class T>
struct Map {
  static constexpr int64_t kBlock = kBlockBytes / sizeof(T);

  struct Operand {
    /// Its place among the program's operands, and among the node's inputs.
    size_t place, input;
    int64_t element_bytes;
    /// Null if it is a `T` already.
    Converter convert;
    Ints strides;
  };

  Map(const BindRequest& request, Program code, Arithmetic<T> arithmetic)
      : program(std::move(code)),
        convert_result(cast_kernels().converter(arithmetic.dtype, request.outputs[0].dtype)),
        result_bytes(static_cast<int64_t>(element_size(request.outputs[0].dtype))),
        kernels(&arithmetic.kernels) {
    join_pairs(program, *kernels);
    const Shape output = request.output_shape();
    for (size_t i = 0; i < program.operands.size(); ++i) {
      if (!program.reads(i)) continue;
      const InputRef input = program.operands[i];
      const DType dtype = request.input_type(input);
      operands.push_back({i, input.index, static_cast<int64_t>(element_size(dtype)),
                          cast_kernels().converter(dtype, arithmetic.dtype),
                          broadcast_strides(request.input_shape(input), output)});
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
        ParallelFor(request, threads, static_cast<size_t>(assign_buffers() * buffer_size) * sizeof(T));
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

  const T* fetch(const Frame& frame, const Operand& operand, const Block& block, T* buffer,
                 Held& held) const {
    const int64_t offset = offset_of(operand, block);
    const int64_t row_stride = operand.strides[shape.size() - 2];
    const bool runs_along = operand.strides.back() == 1;
    const bool is_native = operand.convert == nullptr;
    if (is_native && runs_along && (block.height == 1 || row_stride == block.width))
      return frame.input<T>(operand.input) + offset;
    if (held.offset == offset && held.count >= block.height * block.width) return buffer;
    held = {offset, block.height * block.width};
    for (int64_t row = 0; row < block.height; ++row) {
      const std::byte* const from =
          frame.input<std::byte>(operand.input) + (offset + row * row_stride) * operand.element_bytes;
      T* const to = buffer + row * block.width;
      if (!is_native) operand.convert(from, to, runs_along ? block.width : 1);
      const T* const values = is_native ? reinterpret_cast<const T*>(from) : to;
      if (!runs_along) kernels->fill(*values, to, block.width);
      if (runs_along && is_native) std::copy_n(values, block.width, to);
    }
    return buffer;
  }

  void run_blocks(const Frame& frame, Range blocks, T* buffers) const {
    std::array<const T*, kMaxMapOperands + kMaxMapInstructions> values;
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
      T* out = nullptr;
      for (size_t i = 0; i < program.instructions.size(); ++i) {
        const auto& [operation, arguments] = program.instructions[i];
        const bool is_result = i + 1 == program.instructions.size() && convert_result == nullptr;
        out = is_result ? frame.output<T>() + position : buffers + result_buffers[i] * buffer_size;
        functions[i](operation, values[arguments[0]], values[arguments[1]], values[arguments[2]], out, count);
        values[program.operands.size() + i] = out;
      }
      if (convert_result != nullptr)
        convert_result(out, frame.output<std::byte>() + position * result_bytes, count);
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
      run_blocks(frame, parts[part], reinterpret_cast<T*>(scratch));
    });
  }

  Program program;
  /// Null if the result is a `T`.
  Converter convert_result;
  int64_t result_bytes;
  const MapKernelsOf<T>* kernels;
  /// One for each instruction.
  std::vector<MapKernelOf<T>> functions;
  std::vector<Operand> operands;
  Shape shape;
  int64_t block_width, block_height, blocks_across, blocks_down, buffer_size;
  Ints result_buffers;
  Parts parts;
  ParallelFor parallel_for;
};

/// The type of the data, which for Where is not that of input 0.
DType data_type(const InferContext& facts) {
  return facts.dtype(facts.node().is("Where") ? 1 : 0);
}

/// The cheapest type in which the node gives the reference kernel's result.
DType compute_type(const InferContext& facts) {
  if (facts.node().is(ops::kMap)) return DType::float32;
  const DType from = data_type(facts);
  if (!facts.node().is("Cast"))
    return is_integer(from) && from != DType::int32 && from != DType::uint8 ? DType::int64 : from;
  const DType to = dtype_from_code(facts.attrs().get_int("to"));
  if (to == DType::float32) return to;
  if (from == DType::float64) return from;
  // An integer that float32 would round is too large for float16 anyway.
  const bool stays_whole =
      is_integer(from) && to != DType::float16 && (is_integer(to) || element_size(from) > 2);
  return stays_whole ? DType::int64 : DType::float32;
}

template <class T>
bool can_run(const Program& program, const InferContext& facts, Arithmetic<T> arithmetic) {
  const auto converts = [](DType from, DType to) {
    return from == to || cast_kernels().converter(from, to) != nullptr;
  };
  const auto is_readable = [&](InputRef operand) {
    const DType dtype = facts.dtype(operand.index);
    // Pow's exponent can be of any type, and would be rounded.
    return (!facts.node().is("Pow") || dtype == data_type(facts)) && converts(dtype, arithmetic.dtype);
  };
  const auto has_kernel = [&](const Program::Instruction& instruction) {
    return arithmetic.kernels.find(instruction.operation.function) != nullptr;
  };
  return std::ranges::all_of(program.operands, is_readable) &&
         std::ranges::all_of(program.instructions, has_kernel) &&
         (!facts.node().is("Cast") ||
          converts(arithmetic.dtype, dtype_from_code(facts.attrs().get_int("to"))));
}

template <class T>
Call bind_program(const BindRequest& request, Program program, Arithmetic<T> arithmetic) {
  if (!can_run(program, request.facts(), arithmetic)) return {};
  Call call = call_of(Map<T>(request, std::move(program), arithmetic), "elementwise");
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (request.has_input(i) && request.inputs[i]->dtype == request.outputs[0].dtype)
      call.overwritable.push_back(i);
  }
  return call;
}

/// A Cast that has a kernel of its own needs no program.
Call bind_cast(const BindRequest& request) {
  constexpr double kCyclesEach = 0.25;
  const DType from = request.inputs[0]->dtype, to = request.outputs[0].dtype;
  const Converter convert = cast_kernels().converter(from, to);
  if (convert == nullptr) return {};
  const auto from_size = static_cast<int64_t>(element_size(from)),
             to_size = static_cast<int64_t>(element_size(to));
  return call_over_ranges(request, "cast", element_count(request.output_shape()), kCyclesEach,
                          [=](const Frame& frame, Range part) {
                            convert(frame.input<std::byte>(0) + part.first * from_size,
                                    frame.output<std::byte>() + part.first * to_size, part.count);
                          });
}

}  // namespace

std::optional<Program> float_program(const InferContext& facts) {
  std::optional<Program> program = Program::of(facts);
  if (!program) return std::nullopt;
  // Beside floats, bool is held as 0 and 1.
  const DType type = compute_type(facts);
  return (type == DType::float32 || type == DType::boolean) &&
                 can_run<float>(*program, facts, {DType::float32, map_kernels()})
             ? program
             : std::nullopt;
}

Call bind_map(const BindRequest& request) {
  if (Call cast = request.node.is("Cast") ? bind_cast(request) : Call(); cast.run) return cast;
  std::optional<Program> program = Program::of(request.facts());
  const DType dtype = program ? compute_type(request.facts()) : DType::undefined;
  const auto bind = [&]<class T>(const MapKernelsOf<T>& kernels) {
    return bind_program<T>(request, std::move(*program), {dtype, kernels});
  };
  switch (dtype) {
    case DType::float32:
      return bind(map_kernels());
    case DType::float64:
      return bind(typed_kernels().doubles);
    case DType::int64:
      return bind(typed_kernels().int64s);
    case DType::int32:
      return bind(typed_kernels().int32s);
    case DType::uint8:
      return bind(typed_kernels().bytes);
    case DType::boolean:
      return bind(typed_kernels().booleans);
    default:
      return {};
  }
}

}  // namespace planish::cpu
