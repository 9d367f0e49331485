// Byte mutations nearly always break a length in the protobuf. These change one field and keep the rest.
#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/dtype.hpp"
#include "formats/onnx/schema.hpp"
#include "mutation.hpp"
#include "ops/families.hpp"

namespace planish::fuzz {
namespace {

using namespace onnx;
using protozero::pbf_wire_type;

enum class Kind : uint8_t {
  // clang-format off
  integer, real, bytes,
  model, opset, function, graph, node, attribute, tensor, sparse, value_info, type, tensor_type, shape, dim
  // clang-format on
};

/// Where a field lies: the kind of its message, and its number.
using Place = std::pair<Kind, uint32_t>;

const std::map<Place, Kind> kMessages{
    {{Kind::model, model_field::graph}, Kind::graph},
    {{Kind::model, model_field::opset_import}, Kind::opset},
    {{Kind::model, model_field::functions}, Kind::function},
    {{Kind::function, function_field::node}, Kind::node},
    {{Kind::graph, graph_field::node}, Kind::node},
    {{Kind::graph, graph_field::initializer}, Kind::tensor},
    {{Kind::graph, graph_field::sparse_initializer}, Kind::sparse},
    {{Kind::graph, graph_field::input}, Kind::value_info},
    {{Kind::node, node_field::attribute}, Kind::attribute},
    {{Kind::attribute, attribute_field::t}, Kind::tensor},
    {{Kind::attribute, attribute_field::g}, Kind::graph},
    {{Kind::sparse, sparse_field::values}, Kind::tensor},
    {{Kind::sparse, sparse_field::indices}, Kind::tensor},
    {{Kind::value_info, value_info_field::type}, Kind::type},
    {{Kind::type, type_field::tensor}, Kind::tensor_type},
    {{Kind::tensor_type, type_field::shape}, Kind::shape},
    {{Kind::shape, shape_field::dim}, Kind::dim},
};

struct Field {
  uint32_t number = 0;
  Kind kind = Kind::model;
  int64_t integer = 0;
  std::string bytes{};
  std::vector<Field> fields{};

  Field* find(uint32_t wanted) {
    const auto found = std::ranges::find(fields, wanted, &Field::number);
    return found == fields.end() ? nullptr : &*found;
  }
};

Field decode(uint32_t number, Kind kind, std::string_view bytes) {
  Field message{number, kind};
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = message.fields.emplace_back(Field{reader.tag(), Kind::bytes});
    if (reader.wire_type() == pbf_wire_type::varint) {
      field.kind = Kind::integer;
      field.integer = reader.get_int64();
    } else if (reader.wire_type() == pbf_wire_type::fixed32) {
      field.kind = Kind::real;
      field.integer = reader.get_fixed32();
    } else if (reader.wire_type() == pbf_wire_type::fixed64) {
      field.bytes = std::to_string(reader.get_fixed64());
    } else if (const auto known = kMessages.find({kind, field.number}); known != kMessages.end()) {
      field = decode(field.number, known->second, reader.get_bytes());
    } else {
      field.bytes = reader.get_bytes();
    }
  }
  return message;
}

std::string encode(const Field& message) {
  std::string result;
  protozero::pbf_writer writer(result);
  for (const Field& field : message.fields) {
    if (field.kind == Kind::integer) {
      writer.add_int64(field.number, field.integer);
    } else if (field.kind == Kind::real) {
      writer.add_fixed32(field.number, static_cast<uint32_t>(field.integer));
    } else {
      writer.add_bytes(field.number, field.kind == Kind::bytes ? field.bytes : encode(field));
    }
  }
  return result;
}

struct Spot {
  Field* message;
  size_t index;

  Field& field() const { return message->fields[index]; }
  Place place() const { return {message->kind, field().number}; }
};

void list_spots(Field& message, std::vector<Spot>& spots) {
  for (size_t i = 0; i < message.fields.size(); ++i) {
    spots.push_back({&message, i});
    list_spots(message.fields[i], spots);
  }
}

std::vector<Spot> spots_of(Field& model) {
  std::vector<Spot> spots;
  list_spots(model, spots);
  return spots;
}

DType dtype_of_tensor(Field& tensor) {
  const Field* code = tensor.find(tensor_field::data_type);
  return dtype_from_code(code == nullptr ? 0 : code->integer);
}

/// Repeats or cuts a tensor's data to suit its type and shape.
void refill(Field& tensor) {
  constexpr int64_t kMaxElements = 1 << 12;
  Shape shape;
  for (const Field& field : tensor.fields) {
    if (field.number == tensor_field::dims) shape.push_back(field.integer);
  }
  Field* data = tensor.find(tensor_field::raw_data);
  if (data == nullptr || element_count(shape) > kMaxElements) return;
  const size_t size = (element_count(shape) * bit_width(dtype_of_tensor(tensor)) + 7) / 8;
  while (data->bytes.size() < size) data->bytes += data->bytes.empty() ? std::string(1, '\0') : data->bytes;
  data->bytes.resize(size);
}

void change_element(std::string& data, DType dtype, Chance& chance) {
  const size_t width = element_size(dtype);
  if (width == 0 || width > sizeof(int64_t) || data.size() < width) return;
  char* const element = data.data() + width * chance.below(data.size() / width);
  int64_t bits = 0;
  std::memcpy(&bits, element, width);
  bits = dtype == DType::float32   ? std::bit_cast<int32_t>(static_cast<float>(chance.edge_real()))
         : dtype == DType::float64 ? std::bit_cast<int64_t>(chance.edge_real())
                                   : chance.instead_of(bits);
  std::memcpy(element, &bits, width);
}

void change_value(const Spot& spot, Chance& chance) {
  static OpList operators = built_in_operators();
  Field& field = spot.field();
  if (field.kind == Kind::integer) {
    field.integer = chance.instead_of(field.integer);
  } else if (field.kind == Kind::real) {
    field.integer = std::bit_cast<uint32_t>(static_cast<float>(chance.edge_real()));
  } else if (spot.place() == Place{Kind::tensor, tensor_field::raw_data}) {
    change_element(field.bytes, dtype_of_tensor(*spot.message), chance);
  } else if (spot.place() == Place{Kind::node, node_field::op_type}) {
    field.bytes = chance.pick(operators).name;
  } else if (spot.message->kind == Kind::dim && chance.one_in(2)) {
    field = {shape_field::dim_value, Kind::integer, chance.instead_of(1)};
  } else {
    field.bytes = chance.one_in(2) ? "" : mutated_bytes(field.bytes);
  }
}

bool is_size(const Spot& spot) {
  return spot.place() == Place{Kind::dim, shape_field::dim_value} ||
         spot.place() == Place{Kind::tensor, tensor_field::dims};
}

/// Changes most sizes that equal one of them, so that shapes which agreed may still do so.
void resize(Field& model, Chance& chance) {
  std::vector<Spot> sizes = spots_of(model);
  std::erase_if(sizes, [](const Spot& spot) { return !is_size(spot); });
  if (sizes.empty()) return;
  const int64_t old_size = chance.pick(sizes).field().integer;
  const bool is_empty =
      std::ranges::any_of(sizes, [](const Spot& spot) { return spot.field().integer == 0; });
  // An empty tensor can claim any other size, and still fit in the file.
  const int64_t size = is_empty && chance.one_in(2) ? chance.edge_integer()
                                                    : chance.pick<int64_t>({0, 0, 1, 2, 3, 7, 16, 17, 33});
  for (const Spot& spot : sizes) {
    if (spot.field().integer != old_size || chance.one_in(8)) continue;
    spot.field().integer = size;
    if (spot.message->kind == Kind::tensor) refill(*spot.message);
  }
}

/// Names and other text matter less than their number would suggest.
bool is_promising(const Spot& spot, Chance& chance) {
  const Field& field = spot.field();
  if (spot.place() == Place{Kind::attribute, attribute_field::type}) return false;
  if (spot.place() == Place{Kind::tensor, tensor_field::raw_data}) return true;
  if (spot.message->kind == Kind::node) return field.number != node_field::name && chance.one_in(2);
  if (spot.message->kind == Kind::opset) return field.kind == Kind::integer && chance.one_in(3);
  return spot.message->kind != Kind::model && field.kind != Kind::bytes &&
         (field.kind < Kind::bytes || field.kind == Kind::dim);
}

/// `donor` may be the model itself, which rewires nodes and swaps shapes.
void mutate(Field& model, Field& donor, Chance& chance) {
  std::vector<Spot> spots = spots_of(model);
  if (spots.empty()) return;
  Spot spot = chance.pick(spots);
  for (int tries = 0; tries < 20 && !is_promising(spot, chance); ++tries) spot = chance.pick(spots);
  Field& message = *spot.message;
  const size_t action = chance.below(&donor == &model ? 12 : 2);
  if (action < 2 || (action > 2 && spot.field().kind > Kind::bytes)) {
    std::vector<Spot> others = spots_of(donor);
    std::erase_if(others, [&](const Spot& other) { return other.place() != spot.place(); });
    if (others.empty()) return;
    Field other = chance.pick(others).field();
    if (chance.one_in(2)) {
      spot.field() = std::move(other);
    } else {
      message.fields.insert(message.fields.begin() + spot.index, std::move(other));
    }
  } else if (action == 2) {
    message.fields.erase(message.fields.begin() + spot.index);
  } else {
    change_value(spot, chance);
  }
  if (message.kind == Kind::tensor && !chance.one_in(16)) refill(message);
}

}  // namespace

std::string mutated_onnx(std::string_view model, Chance& chance, std::string_view donor) try {
  if (chance.one_in(16)) return mutated_bytes(std::string(model));
  Field ours = decode(0, Kind::model, model);
  Field theirs = decode(0, Kind::model, donor);
  do {
    chance.one_in(4) ? resize(ours, chance) : mutate(ours, donor.empty() ? ours : theirs, chance);
  } while (chance.one_in(3));
  return encode(ours);
} catch (const std::exception&) {
  // It is no protobuf, or a tensor has a type or shape that cannot be filled.
  return mutated_bytes(std::string(model));
}

}  // namespace planish::fuzz
