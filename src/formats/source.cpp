#include "formats/source.hpp"

#include <algorithm>
#include <array>
#include <istream>
#include <utility>

#include "base/fail.hpp"
#include "base/path.hpp"
#include "base/snapshot.hpp"
#include "formats/crvo.hpp"
#include "formats/nnef/files.hpp"

namespace planish {
namespace {

Format detect_payload(const std::string& name, std::string_view head, crvo::Payload payload) {
  const bool says_onnx = payload == crvo::Payload::onnx;
  const std::string part = text("the {} in {}", says_onnx ? "ONNX" : "NNEF", name);
  const Format format = detect_format(part, head);
  if (format == Format::engine || says_onnx != (format == Format::onnx)) {
    fail(ErrorCode::invalid_model, "{} is in another format: {}", part, format);
  }
  return format;
}

Source keeping(std::vector<std::byte> bytes) {
  const auto kept = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {*kept, kept};
}

uint64_t limit_of_stream(const std::string& name, std::string_view start) {
  const std::string_view head = start.substr(0, kHeadBytes);
  // An asset's limit is ONNX's and a few bytes; the reader checks the exact one.
  const bool is_small = crvo::read_header(name, head) || detect_format(name, head) == Format::onnx;
  return is_small ? crvo::kMaxBytes : kMaxStreamBytes;
}

Bytes read_stream(std::istream& stream) {
  if (stream.fail()) fail(ErrorCode::io_error, "the stream is not open, or has already failed");
  // The buffer is read directly, so that reaching the end throws nothing whatever the stream's settings.
  const auto read_some = [&](char* to, size_t room) {
    try {
      return static_cast<size_t>(stream.rdbuf()->sgetn(to, static_cast<std::streamsize>(room)));
    } catch (const std::ios_base::failure& failure) {
      fail(ErrorCode::io_error, "cannot read the stream: {}", failure.what());
    }
  };
  return read_to_end(read_some, [](std::string_view head) { return limit_of_stream("the stream", head); });
}

std::unique_ptr<File> open_file(const std::string& path) {
  try {
    return std::make_unique<File>(path);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::is_a_directory) {
      fail(error.code(), "{} is a directory; give the path of the model file inside it", path);
    }
    if (error.code() == ErrorCode::file_not_found)
      fail(error.code(), "{} does not exist; check the path", path);
    throw;
  }
}

}  // namespace

std::string_view to_string(Format format) {
  static constexpr std::array kNames{"onnx", "engine", "nnef", "epcontext"};
  return kNames.at(static_cast<size_t>(format));
}

Source source_of(const Bytes& bytes) {
  return {bytes.span(), bytes.owner};
}

Source::Source(std::string path) {
  const auto limit = [&](std::string_view head) { return limit_of_stream(path, head); };
  if (is_pipe(path)) *this = source_of(read_file(path, limit));
  path_ = std::move(path);
}

Source::Source(std::span<const std::byte> bytes) : Source(source_of(Bytes::copy(as_text(bytes)))) {}
Source::Source(std::vector<std::byte> bytes) : Source(keeping(std::move(bytes))) {}
Source::Source(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : in_memory_(true), bytes_(bytes), owner_(std::move(owner)) {}
Source::Source(std::istream& stream) : Source(source_of(read_stream(stream))) {}

Source Source::with_data_folder(std::string folder) const {
  Source result = *this;
  result.data_folder_ = folder.empty() ? "." : std::move(folder);
  return result;
}

OpenSource::OpenSource(const Source& source)
    : name_(source.path_), data_folder_(source.data_folder_), is_data_folder_given_(!data_folder_.empty()) {
  if (source.in_memory_) {
    bytes_ = {as_text(source.bytes_), source.owner_};
    if (name_.empty()) name_ = "the data in memory";
  } else if (nnef::is_model_folder(name_)) {
    // As one file, it goes into an engine or an asset like any other model.
    bytes_ = Bytes::of(nnef::pack(nnef::read_folder(name_)));
  } else {
    file_ = open_file(name_);
    size_in_file_ = file_->size();
    if (data_folder_.empty()) data_folder_ = Path(name_).parent_path().string();
    if (data_folder_.empty()) data_folder_ = ".";
  }
  const Bytes head = read(0, std::min<uint64_t>(size(), kHeadBytes));
  const std::optional<crvo::Payload> payload = crvo::read_header(name_, head.view);
  if (!payload) {
    format_ = detect_format(name_, head.view);
    return;
  }
  // From here on, a .crvo is the model inside it.
  format_ = detect_payload(name_, head.view.substr(crvo::kHeaderBytes), *payload);
  if (size() > crvo::kMaxBytes) fail(ErrorCode::limit_exceeded, "{} is a .crvo of over 2 GiB", name_);
  bytes_ = read(crvo::kHeaderBytes, size() - crvo::kHeaderBytes);
  file_.reset();
}

Bytes OpenSource::read(uint64_t offset, uint64_t length) const {
  return file_ ? file_->read(start_in_file_ + offset, length) : bytes_.slice(offset, length);
}

Bytes OpenSource::read(uint64_t offset, uint64_t length, PieceVisitor visit) const {
  if (file_) return file_->read(start_in_file_ + offset, length, visit);
  Bytes bytes = bytes_.slice(offset, length);
  visit(bytes.view);
  return bytes;
}

Bytes OpenSource::snapshot(uint64_t offset, uint64_t length, PieceVisitor visit) const {
  if (!file_) return planish::snapshot(read(offset, length, visit));
  return planish::snapshot(length, [&](PieceVisitor put) {
    file_->scan(start_in_file_ + offset, length, [&](std::string_view piece) {
      visit(piece);
      put(piece);
    });
  });
}

OpenSource OpenSource::retained() const {
  OpenSource kept = *this;
  if (file_) kept.file_ = file_->without_handle();
  kept.bytes_ = planish::snapshot(bytes_);
  return kept;
}

OpenSource OpenSource::part(uint64_t offset, uint64_t length) const {
  OpenSource inner = *this;
  inner.start_in_file_ += offset;
  inner.size_in_file_ = length;
  if (!file_) inner.bytes_ = bytes_.slice(offset, length);
  if (length >= kEngineMagic.size() && read(offset, kEngineMagic.size()).view == kEngineMagic) {
    inner.format_ = Format::engine;
  }
  return inner;
}

}  // namespace planish
