#include "formats/onnx/tensor_reader.hpp"

#include <charconv>
#include <utility>

#include "base/compiler.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "formats/onnx/packing.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/tensor_search.hpp"
#include "formats/onnx/wire.hpp"

namespace planish::onnx {
namespace {

// For all of a model's sparse tensors together: a few bytes of file can ask for any amount.
constexpr uint64_t kMaxDensifiedBytes = uint64_t{1} << 30;

[[noreturn]] void blame(std::string_view name, const Error& error) {
  const bool is_invalid = error.code() == ErrorCode::invalid_node || error.code() == ErrorCode::invalid_input;
  fail(is_invalid ? ErrorCode::invalid_model : error.code(), "the tensor \"{}\": {}", name, error.what());
}

uint64_t parse_size(std::string_view key, std::string_view digits) {
  uint64_t value = 0;
  const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (!digits.empty() && (problem != std::errc() || end != digits.data() + digits.size())) {
    fail(ErrorCode::external_data, "the {} of its external data is \"{}\", which is not a size", key, digits);
  }
  return value;
}

uint32_t typed_field(DType dtype) {
  using enum DType;
  if (dtype == float32 || dtype == complex64) return tensor_field::float_data;
  if (dtype == float64 || dtype == complex128) return tensor_field::double_data;
  if (dtype == uint32 || dtype == uint64) return tensor_field::uint64_data;
  return dtype == int64 ? tensor_field::int64_data : tensor_field::int32_data;
}

void check_amount(const Shape& shape, uint64_t needed, uint64_t found, std::string_view unit) {
  require(needed == found, "its shape {} needs {} {}, but it has {}", shape, needed, unit, found);
}

Tensor read_strings(const Shape& shape, std::string_view message) {
  std::vector<std::string> strings;
  for (Fields fields(message); fields.next(tensor_field::string_data);) strings.emplace_back(fields.bytes());
  check_amount(shape, element_count(shape), strings.size(), "strings");
  return tensor_of(strings, shape);
}

/// Indices are positions in the flattened tensor, or one row of coordinates for each value.
Tensor densify(const Tensor& values, const Tensor& index_tensor, const Shape& shape) {
  const Ints indices = index_tensor ? to_ints(aligned(index_tensor)) : Ints();
  const Shape extents = index_tensor.rank() == 2 ? shape : Shape{element_count(shape)};
  require(indices.size() == values.size() * extents.size(), "it has {} values, but its indices are {}",
          values.size(), index_tensor.shape());
  Tensor dense = Tensor::zeros(values.dtype(), shape);
  auto index = indices.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      require(*index >= 0 && *index < extent, "the index {} is outside its shape {}", *index, shape);
      position = position * extent + *index++;
    }
    copy_elements(values.dtype(), element_at(values, i), element_at(dense, position), 1);
  }
  return dense;
}

}  // namespace

struct TensorReader::Header {
  explicit Header(std::string_view message) {
    for (Fields fields(message); fields.next();) {
      if (fields.number() == tensor_field::dims) fields.append_integers(shape);
      if (fields.number() == tensor_field::data_type) type_code = fields.integer();
      if (fields.number() == tensor_field::name) name = fields.bytes();
      if (fields.number() == tensor_field::raw_data) raw = fields.bytes();
      if (fields.number() == tensor_field::data_location) is_external = fields.integer() == 1;
      if (fields.number() != tensor_field::external_data) continue;
      const std::string_view key = bytes_of(fields.bytes(), entry_field::key);
      const std::string_view value = bytes_of(fields.bytes(), entry_field::value);
      if (key == "location") location = value;
      if (key == "offset") offset = value;
      if (key == "length") length = value;
    }
  }

  DType dtype() const { return dtype_from_code(type_code); }

  std::string_view name;
  Shape shape;
  int64_t type_code = 0;
  std::string_view raw;
  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

TensorReader::TensorReader(Bytes file, DataFiles* data_files)
    : file_(std::move(file)), data_files_(data_files) {}

const NamedTensor& TensorReader::dense(std::string_view message) {
  if (const auto known = known_.find(message.data()); known != known_.end()) return known->second;
  const Header header(message);
  try {
    Tensor tensor(header.dtype(), header.shape, nullptr, nullptr);
    if (data_files_ != nullptr) tensor = read_data(header, message);
    const uint64_t bytes =
        tensor.dtype() == DType::string ? message.size() : packed_size(tensor.dtype(), tensor.size());
    if (add_overflows(totals_.bytes, static_cast<int64_t>(bytes), totals_.bytes) ||
        add_overflows(totals_.elements, tensor.size(), totals_.elements)) {
      fail(ErrorCode::limit_exceeded, "the model's weights are too large to count");
    }
    if (header.is_external) totals_.data_files.emplace(header.location);
    return known_[message.data()] = {header.name, std::move(tensor)};
  } catch (const Error& error) {
    blame(header.name, error);
  }
}

const NamedTensor& TensorReader::sparse(std::string_view message) {
  if (const auto known = known_.find(message.data()); known != known_.end()) return known->second;
  const NamedTensor& values = dense(bytes_of(message, sparse_field::values));
  const std::string_view indices = bytes_of(message, sparse_field::indices);
  const Tensor index_tensor = indices.empty() ? Tensor() : dense(indices).tensor;
  Shape shape;
  for (Fields fields(message); fields.next(sparse_field::dims);) fields.append_integers(shape);
  try {
    Tensor tensor(values.tensor.dtype(), shape, nullptr, nullptr);
    if (data_files_ != nullptr) {
      densified_bytes_ += tensor.byte_size();
      if (densified_bytes_ > kMaxDensifiedBytes) {
        fail(ErrorCode::limit_exceeded, "sparse tensors would take {} bytes once dense; the limit is {}",
             densified_bytes_, kMaxDensifiedBytes);
      }
      tensor = densify(values.tensor, index_tensor, shape);
    }
    return known_[message.data()] = {values.name, std::move(tensor)};
  } catch (const Error& error) {
    blame(values.name, error);
  }
}

Tensor TensorReader::read_data(const Header& header, std::string_view message) {
  const DType dtype = header.dtype();
  if (dtype == DType::string) return read_strings(header.shape, message);
  const uint64_t size = packed_size(dtype, element_count(header.shape));
  if (header.is_external)
    return unpack(dtype, header.shape, size == 0 ? Bytes() : read_external(header, size));
  if (header.raw.empty()) return read_typed(header, message);
  check_amount(header.shape, size, header.raw.size(), "bytes");
  return unpack(dtype, header.shape, {header.raw, file_.owner});
}

Bytes TensorReader::read_external(const Header& header, uint64_t size) {
  const std::string location = normalise_location(header.location);
  const uint64_t offset = parse_size("offset", header.offset);
  // Some writers give a length of 0 for none.
  const uint64_t length = parse_size("length", header.length);
  if (length != 0 && length != size) {
    fail(ErrorCode::external_data, "its shape {} needs {} bytes, but its external data has {}", header.shape,
         size, length);
  }
  if (external_ranges_.empty()) list_external_ranges();
  return data_files_->read(location, {offset, size}, external_ranges_[location]);
}

void TensorReader::list_external_ranges() {
  for_each_tensor(file_.view, [&](std::string_view message) {
    const Header header(message);
    if (!header.is_external) return;
    try {
      const uint64_t size = packed_size(header.dtype(), element_count(header.shape));
      const ByteRange range{parse_size("offset", header.offset), size};
      if (size > 0) external_ranges_[normalise_location(header.location)].push_back(range);
    } catch (const Error&) {
      // Reading this tensor will fail in the same way, and name it.
      return;
    }
  });
}

Tensor TensorReader::read_typed(const Header& header, std::string_view message) const {
  const DType dtype = header.dtype();
  const uint32_t number = typed_field(dtype);
  const int64_t count = element_count(header.shape);
  const uint64_t size = packed_size(dtype, count);
  std::string joined;

  if (number == tensor_field::float_data || number == tensor_field::double_data) {
    const size_t width = number == tensor_field::float_data ? sizeof(float) : sizeof(double);
    std::string_view first;
    for (Fields fields(message); fields.next(number);) {
      if (first.empty()) {
        first = fields.fixed(width);
      } else {
        joined += fields.fixed(width);
      }
    }
    check_amount(header.shape, size / width, (first.size() + joined.size()) / width, "numbers");
    return unpack(dtype, header.shape,
                  joined.empty() ? Bytes{first, file_.owner} : Bytes::of(joined.insert(0, first)));
  }

  // Each integer holds the bits of one element, or a byte's worth of those with two or four.
  Ints integers;
  for (Fields fields(message); fields.next(number);) fields.append_integers(integers);
  const bool is_six_bit = bit_width(dtype) == 6;
  const size_t width = element_size(dtype);
  check_amount(header.shape, is_six_bit ? count : size / width, integers.size(), "numbers");
  joined.reserve(integers.size() * width);
  for (int64_t integer : integers) {
    if (is_six_bit) integer &= 63;
    if (dtype == DType::boolean) integer = integer != 0 ? 1 : 0;
    joined.append(reinterpret_cast<const char*>(&integer), width);
  }
  const Bytes bytes = Bytes::of(std::move(joined));
  return is_six_bit ? Tensor(dtype, header.shape, bytes.data(), bytes.owner)
                    : unpack(dtype, header.shape, bytes);
}

}  // namespace planish::onnx
