#include "formats/source.hpp"

#include <algorithm>
#include <array>
#include <istream>
#include <utility>

#include "base/fail.hpp"
#include "formats/crvo.hpp"
#include "formats/nnef/files.hpp"

namespace planish {
namespace {

using namespace std::string_view_literals;

// Enough to hold the first file name of a zip archive, or the blank lines before a page's first tag.
constexpr size_t kHeadBytes = 1024;

bool is_html(std::string_view head) {
  if (head.starts_with("\xEF\xBB\xBF")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.size(), head.find_first_not_of(" \t\r\n")));
  const auto opens_with = [&](std::string_view tag) {
    return std::ranges::equal(head.substr(0, tag.size()), tag,
                              [](char a, char b) { return (a | 0x20) == (b | 0x20); });
  };
  return head.starts_with('<') &&
         std::ranges::any_of(std::array{"<!doctype html"sv, "<html"sv, "<head"sv, "<body"sv}, opens_with);
}

/// `torch.save` writes a zip archive that starts with a pickle, or in its older form a pickled magic number.
/// TorchScript and `torch.export` archives start with their tensors, or with a marker.
bool is_pytorch(std::string_view head) {
  const auto holds = [&](std::string_view part) { return head.find(part) != std::string_view::npos; };
  if (head.starts_with("PK\3\4")) return holds("data.pkl") || holds("/data/") || holds("/archive_format");
  return head.starts_with('\x80') && holds("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19");
}

/// What else people hand over as a model; empty if it is none of these.
std::string_view other_kind(std::string_view head) {
  struct Signature {
    size_t offset;
    std::string_view magic;
    std::string_view kind;
  };
  static constexpr std::array<Signature, 7> kSignatures{{
      {0, "PK\3\4", "a zip archive; unpack it"},
      {0, "GGUF", "a GGUF file; export the model to ONNX"},
      {0, "\x89HDF", "an HDF5 (Keras) file; export the model to ONNX"},
      {0, "\x93NUMPY", "a NumPy array"},
      {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
      {4, "ORTM", "in ONNX Runtime's own format; use the ONNX file that it was made from"},
      {4, "\0\0\0\0{\""sv, "a safetensors file, which holds weights but no graph; export the model to ONNX"},
  }};
  for (const auto& [offset, magic, kind] : kSignatures) {
    if (head.size() >= offset && head.substr(offset).starts_with(magic)) return kind;
  }
  return {};
}

/// Protobuf has no magic number. Writers start with the lowest field, the IR version, though they need not.
bool is_onnx(std::string_view head) {
  return "\x08\x12\x1A\x22\x28\x32\x3A\x42\x72\xCA"sv.find(head.front()) != std::string_view::npos;
}

Format detect_format(const std::string& name, std::string_view head) {
  if (head.empty()) fail(ErrorCode::empty_file, "{} is empty; download or export it again", name);
  if (head.starts_with(kEngineMagic)) return Format::engine;
  if (kEngineMagic.starts_with(head)) fail(ErrorCode::truncated_file, "{} is cut short; copy it again", name);
  if (is_tar(head) || is_gzip(head)) return Format::nnef;
  refuse_failed_download(name, head);
  if (is_pytorch(head)) {
    fail(ErrorCode::pytorch_checkpoint,
         "{} is a PyTorch checkpoint, not an ONNX model; load it in PyTorch and call torch.onnx.export",
         name);
  }
  const std::string_view kind = other_kind(head);
  if (!kind.empty()) fail(ErrorCode::unknown_format, "{} is not an ONNX model: it is {}", name, kind);
  if (!is_onnx(head))
    fail(ErrorCode::unknown_format, "{} is neither an ONNX model nor a Planish engine", name);
  return Format::onnx;
}

Format detect_payload(const std::string& name, std::string_view head, crvo::Payload payload) {
  const bool says_onnx = payload == crvo::Payload::onnx;
  const std::string part = text("the {} in {}", says_onnx ? "ONNX" : "NNEF", name);
  const Format format = detect_format(part, head);
  if (format == Format::engine || says_onnx != (format == Format::onnx)) {
    fail(ErrorCode::invalid_model, "{} is in another format: {}", part, format);
  }
  return format;
}

std::span<const std::byte> span_of(const Bytes& bytes) {
  return std::as_bytes(std::span(bytes.view));
}

Source sharing(const Bytes& bytes) {
  return {span_of(bytes), bytes.owner};
}

Source keeping(std::vector<std::byte> bytes) {
  const auto kept = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {*kept, kept};
}

Bytes read_stream(std::istream& stream) {
  if (stream.fail()) fail(ErrorCode::io_error, "the stream is not open, or has already failed");
  // The buffer is read directly, so that reaching the end throws nothing whatever the stream's settings.
  return read_to_end([&](char* to, size_t room) {
    try {
      return static_cast<size_t>(stream.rdbuf()->sgetn(to, static_cast<std::streamsize>(room)));
    } catch (const std::ios_base::failure& failure) {
      fail(ErrorCode::io_error, "cannot read the stream: {}", failure.what());
    }
  });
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

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

}  // namespace

std::string_view to_string(Format format) {
  static constexpr std::array kNames{"onnx", "engine", "nnef", "epcontext"};
  return kNames.at(static_cast<size_t>(format));
}

Source::Source(std::string path) {
  if (is_pipe(path)) *this = sharing(read_file(path));
  path_ = std::move(path);
}

Source::Source(std::span<const std::byte> bytes) : Source(sharing(Bytes::copy(as_text(bytes)))) {}
Source::Source(std::vector<std::byte> bytes) : Source(keeping(std::move(bytes))) {}
Source::Source(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : in_memory_(true), bytes_(bytes), owner_(std::move(owner)) {}
Source::Source(std::istream& stream) : Source(sharing(read_stream(stream))) {}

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
    if (data_folder_.empty()) data_folder_ = folder_of(name_);
  }
  const Bytes head = read(0, std::min<uint64_t>(size(), kHeadBytes));
  const std::optional<crvo::Payload> payload = crvo::read_header(name_, head.view);
  if (!payload) {
    format_ = detect_format(name_, head.view);
    return;
  }
  // From here on, a .crvo is the model inside it.
  format_ = detect_payload(name_, head.view.substr(crvo::kHeaderBytes), *payload);
  if (size() > crvo::kMostBytes) fail(ErrorCode::limit_exceeded, "{} is a .crvo of over 2 GiB", name_);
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

void refuse_failed_download(std::string_view name, std::string_view content) {
  if (content.starts_with("version https://git-lfs.github.com/spec/")) {
    fail(ErrorCode::git_lfs_pointer, "{} is a Git LFS pointer, not the file itself; run `git lfs pull`",
         name);
  }
  if (is_html(content.substr(0, kHeadBytes))) {
    fail(ErrorCode::html_page,
         "{} is an HTML page; download the raw file instead (on Hugging Face, /resolve/ in place of /blob/)",
         name);
  }
}

}  // namespace planish
