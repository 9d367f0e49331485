#include "exercise.hpp"

#include <new>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/memory.hpp"
#include "formats/engine/checksum.hpp"
#include "mutation.hpp"

namespace planish::fuzz {
namespace {

constexpr int64_t kMaxInputElements = 1 << 15;
constexpr double kSecondsPerRun = 0.5;

/// Gives blocks of the exact size, and refuses large ones whatever workspace an engine file claims.
class SmallBlocks : public Allocator {
 public:
  void* allocate(size_t bytes, size_t /*alignment*/) override {
    return bytes > kWorkspace ? nullptr : ::operator new(bytes, std::align_val_t{kAlignment});
  }
  void deallocate(void* memory, size_t /*bytes*/) override {
    ::operator delete(memory, std::align_val_t{kAlignment});
  }
};

Tensor made_up_tensor(DType dtype, const Shape& shape, Chance& chance) {
  if (element_count(shape) > kMaxInputElements) fail(ErrorCode::invalid_input, "too large to try");
  if (dtype == DType::string) {
    Tensor words(dtype, shape);
    for (std::string& word : words.values<std::string>()) word = chance.pick({"", "a", "A b", "-7", "\xC3"});
    return words;
  }
  // Mostly small numbers, which are good indices and sizes; a wrong one ends the run early.
  const bool has_edges = chance.one_in(4);
  const size_t most = chance.pick({2, 4});
  Tensor numbers(is_float(dtype) ? DType::float64 : DType::int64, shape);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    const bool is_edge = has_edges && chance.one_in(4);
    if (is_float(dtype)) {
      numbers.data<double>()[i] = is_edge ? chance.edge_real() : 0.5 * chance.below(2 * most) - 1;
    } else {
      numbers.data<int64_t>()[i] = is_edge ? chance.edge_integer() : chance.below(most);
    }
  }
  return converted(numbers, dtype == DType::undefined ? chance.pick({DType::float32, DType::int8}) : dtype);
}

Value made_up_value(const TensorInfo& info, int64_t open_size, Chance& chance) {
  if (info.optional && chance.one_in(3)) return {};
  Shape shape(info.shape ? 0 : chance.below(4), open_size);
  for (const Dimension& dim : info.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(dim.is_fixed() ? dim.size : chance.one_in(8) ? chance.below(5) : open_size);
  }
  const auto tensor = [&] { return made_up_tensor(info.dtype, shape, chance); };
  const auto map = [&] {
    return Value::map(made_up_tensor(info.key_dtype, {open_size}, chance),
                      made_up_tensor(info.dtype, {open_size}, chance));
  };
  switch (info.kind) {
    case TensorInfo::Kind::sequence:
      return Value::sequence({tensor(), tensor()});
    case TensorInfo::Kind::map:
      return map();
    case TensorInfo::Kind::map_sequence:
      return Value::sequence({map()});
    default:
      return tensor();
  }
}

void read_all_of(const Value& value) {
  if (value.is_tensor()) value.tensor().clone();
  if (value.kind() != Value::Kind::sequence) return;
  for (const Value& item : value.items()) read_all_of(item);
}

Chance chance_for(std::string_view file) {
  return Chance(Checksum().add(file).value());
}

}  // namespace

Source source_of(std::string_view bytes) {
  return {std::as_bytes(std::span(bytes)), nullptr};
}

void attempt(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {
    return;
  }
}

void run_engine(const Engine& engine, std::string_view file) {
  Chance chance = chance_for(file);
  SmallBlocks memory;
  Context context = engine.context({.threads = 1, .seed = 0, .allocator = &memory});
  for (const int64_t open_size : {int64_t{2}, chance.pick<int64_t>({0, 1, 3, 17})}) {
    attempt([&] {
      std::vector<Input> inputs;
      for (const TensorInfo& info : engine.inputs()) {
        inputs.emplace_back(info.name, made_up_value(info, open_size, chance));
      }
      for (const auto& output : context.run(inputs, {.timeout = kSecondsPerRun})) read_all_of(output.second);
    });
  }
}

void exercise_model(std::string_view file) {
  Chance chance = chance_for(file);
  const bool with_tools = chance.one_in(4);
  if (with_tools) attempt([&] { inspect(source_of(file)); });
  attempt([&] {
    const Network network = parse(source_of(file));
    if (with_tools) attempt([&] { to_string(network), network.serialize(); });
    const BuildOptions options{.precision = chance.one_in(8) ? chance.pick({"bf16", "fp16"}) : "fp32",
                               .workspace = kWorkspace,
                               .optimize = !chance.one_in(4)};
    run_engine(build(network, options), file);
  });
}

}  // namespace planish::fuzz
