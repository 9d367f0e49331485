// Inputs from the files that a user names.
#include "tools/inputs/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/log.hpp"
#include "formats/detection.hpp"
#include "formats/npy/npy.hpp"
#include "formats/npy/npz.hpp"
#include "ops/vision/images/formats.hpp"
#include "planish/npy.hpp"
#include "runtime/names.hpp"
#include "tools/inputs/arrays.hpp"
#include "tools/inputs/images.hpp"

namespace planish {
namespace {

/// Rounding to a narrower float is allowed; any other change of a value is not.
Tensor converted_for(const TensorInfo& info, const Tensor& given, Severity notices) {
  if (given.dtype() == info.dtype || info.dtype == DType::undefined) return given;
  const std::string subject =
      text("input \"{}\" is {}, but its data is {}", info.name, info.dtype, given.dtype());
  Tensor result;
  try {
    result = astype(given, info.dtype);
  } catch (const Error& error) {
    throw error.code() == ErrorCode::invalid_input ? Error(error.code(), subject) : error;
  }
  const bool may_round = is_float(info.dtype);
  // Floats of 8 bits or fewer may have no infinity, and give their largest value instead.
  const double largest = to_double(scalar_tensor(std::numeric_limits<double>::max(), info.dtype));
  const auto is_kept = [&](double before, double after) {
    if (std::isnan(before)) return std::isnan(after);
    if (!may_round || std::isinf(before)) return before == after;
    return std::isfinite(after) && (bit_width(info.dtype) > 8 || std::abs(before) <= largest);
  };
  const Tensor before = astype(given, DType::float64);
  const Tensor after = astype(result, DType::float64);
  const auto values = before.values<double>();
  const auto lost = std::ranges::mismatch(values, after.values<double>(), is_kept).in1;
  if (lost != values.end()) {
    fail(ErrorCode::invalid_input, "{} and element {} is {}, which does not fit", subject,
         lost - values.begin(), *lost);
  }
  log_message(notices, "{}; converted", subject);
  return result;
}

/// A file's only array, or that with the input's name.
const Tensor& array_for(const TensorInfo& input, const std::vector<StoredArray>& arrays,
                        const std::string& path) {
  std::vector<std::string> names;
  for (const StoredArray& array : arrays) {
    if (arrays.size() == 1 || array.name == input.name) return array.tensor();
    names.push_back(array.name);
  }
  fail(ErrorCode::invalid_input, "{} has no array \"{}\"; it has {}", path, input.name, quoted_list(names));
}

/// For when there is no image to apply them to.
void refuse_unused(const ImageOptions& images) {
  if (images.height == 0 && images.width == 0 && images.mean.empty() && images.scale.empty() &&
      !images.crop && !images.bgr)
    return;
  fail(ErrorCode::invalid_option,
       "size, mean, scale, crop and bgr apply only to image files, and none is given; an array is used as it "
       "is");
}

class InputReader {
 public:
  InputReader(const std::vector<TensorInfo>& inputs, const std::vector<TensorInfo>& overridable_inputs,
              const ImageOptions& images, Severity notices)
      : inputs_(inputs), all_inputs_(inputs), images_(images), notices_(notices) {
    all_inputs_.insert(all_inputs_.end(), overridable_inputs.begin(), overridable_inputs.end());
  }

  void read(const InputFile& file) {
    const TensorInfo* info = file.input.empty() ? nullptr : &named(file.input);
    const Bytes content = read_file(file.path, [&](std::string_view head) {
      // The decoder's refusal says best what this is instead.
      if (!is_npy(head) && !is_npz(head) && !is_image(head)) read_image(file.path, head, info);
      return kMaxStreamBytes;
    });
    if (!content.view.empty() && !is_npy(content.view) && !is_npz(content.view)) {
      return read_image(file.path, content.view, info);
    }
    const std::vector<StoredArray> arrays = arrays_in(content.view, file.path);
    if (arrays.empty()) fail(ErrorCode::invalid_input, "{} holds no arrays", file.path);
    if (info == nullptr && arrays.size() == 1 &&
        (is_npy(content.view) || (inputs_.size() == 1 && !has_input(arrays.front().name))))
      info = &only_input(file.path);
    if (info != nullptr) return give(*info, array_for(*info, arrays, file.path), notices_);
    for (const StoredArray& array : arrays) {
      if (!has_input(array.name)) {
        spare_.push_back(array.name);
      } else {
        give(named(array.name), array.tensor(), notices_);
      }
    }
  }

  std::vector<Input> finish() {
    if (!has_image_) refuse_unused(images_);
    const auto is_missing = [&](const TensorInfo& info) {
      return !info.optional && !values_.contains(info.name);
    };
    if (!spare_.empty()) {
      // With an input left over as well, the name is more likely a mistake than labels saved beside the data.
      if (std::ranges::any_of(inputs_, is_missing)) named(spare_.front());
      log_message(notices_, "ignoring arrays that are no inputs: {}", quoted_list(spare_));
    }
    std::vector<Input> result;
    for (auto& [name, value] : values_) result.emplace_back(name, std::move(value));
    return result;
  }

 private:
  bool has_input(std::string_view name) const {
    return std::ranges::count(all_inputs_, name, &TensorInfo::name) > 0;
  }

  const TensorInfo& named(std::string_view name) const {
    return all_inputs_[index_of(all_inputs_, name, "input", ErrorCode::invalid_input)];
  }

  const TensorInfo& only_input(const std::string& path) const {
    if (inputs_.size() == 1 || all_inputs_.size() == 1) return all_inputs_.front();
    fail(ErrorCode::invalid_option,
         "the model has {} inputs: say which input {} is for, or save named arrays as .npz",
         all_inputs_.size(), path);
  }

  void read_image(const std::string& path, std::string_view content, const TensorInfo* info) {
    const Picture picture = decode_image(content, path);
    if (!picture.pixels) {
      fail(ErrorCode::unknown_format, "{} is neither .npy nor .npz, nor a whole JPEG, PNG, BMP or PNM image",
           path);
    }
    const TensorInfo& input = info != nullptr ? *info : only_input(path);
    if (picture.white > UINT8_MAX && is_integer(input.dtype) && element_size(input.dtype) == 1)
      log_message(notices_, "{} has more than 8 bits, but input \"{}\" is {}; rounded", path, input.name,
                  input.dtype);
    give(input, image_for(input, picture, images_), Severity::debug);
    has_image_ = true;
  }

  /// A sequence is given one item at a time.
  void give(const TensorInfo& info, const Tensor& tensor, Severity notices) {
    Value& value = values_[info.name];
    if (info.kind == TensorInfo::Kind::sequence) {
      std::vector<Value> items = value.is_none() ? std::vector<Value>() : value.items();
      items.emplace_back(converted_for(info, tensor, notices));
      value = Value::sequence(std::move(items));
    } else {
      if (!value.is_none()) fail(ErrorCode::invalid_option, "input \"{}\" is given twice", info.name);
      value = converted_for(info, tensor, notices);
    }
  }

  const std::vector<TensorInfo>& inputs_;
  /// With those that have defaults.
  std::vector<TensorInfo> all_inputs_;
  const ImageOptions& images_;
  Severity notices_;
  std::map<std::string, Value> values_;
  std::vector<std::string> spare_;
  bool has_image_ = false;
};

}  // namespace

std::vector<Input> read_files(const std::vector<TensorInfo>& inputs,
                              const std::vector<TensorInfo>& overridable_inputs,
                              const std::vector<InputFile>& files, const ImageOptions& images,
                              Severity notices) {
  return checking_memory([&] {
    InputReader reader(inputs, overridable_inputs, images, notices);
    for (const InputFile& file : files) reader.read(file);
    return reader.finish();
  });
}

std::vector<Input> read_inputs(const std::vector<TensorInfo>& inputs, const std::vector<InputFile>& files,
                               const ImageOptions& images) {
  return read_files(inputs, {}, files, images, Severity::info);
}

std::vector<Input> read_inputs(const Engine& engine, const std::vector<InputFile>& files,
                               const ImageOptions& images) {
  return read_files(engine.inputs(), engine.overridable_inputs(), files, images, Severity::info);
}

}  // namespace planish
