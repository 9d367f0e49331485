#include "formats/engine/container.hpp"

#include <algorithm>

#include "formats/engine/binary.hpp"
#include "formats/engine/checksum.hpp"

namespace planish {
namespace {

constexpr uint32_t kFormatVersion = 1;
// The magic, the version, and the size and checksum of the table.
constexpr size_t kHeaderBytes = 24;
constexpr uint64_t kBytesPerReport = uint64_t{64} << 20;

std::string encode_table(const std::vector<Container::Entry>& entries) {
  Encoder table;
  table.put_count(entries.size());
  for (const Container::Entry& entry : entries) {
    table.put(entry.offset);
    table.put(entry.size);
    table.put(entry.checksum);
    table.put(entry.name);
  }
  return table.bytes();
}

std::vector<Container::Entry> decode_table(std::string_view bytes) {
  Decoder table(bytes);
  std::vector<Container::Entry> entries(table.get_count());
  for (Container::Entry& entry : entries) {
    entry.offset = table.get<uint64_t>();
    entry.size = table.get<uint64_t>();
    entry.checksum = table.get<uint64_t>();
    entry.name = table.get_string();
  }
  return entries;
}

}  // namespace

Rope write_container(const std::vector<Section>& sections) {
  Rope body;
  std::vector<Container::Entry> entries;
  for (const auto& [name, content] : sections) {
    entries.push_back({name, body.pad(), content.size(), Checksum().add(content).value()});
    body.append(content);
  }
  const size_t body_offset = align_up(kHeaderBytes + encode_table(entries).size());
  for (Container::Entry& entry : entries) entry.offset += body_offset;

  const std::string table = encode_table(entries);
  Encoder header;
  header.put(kFormatVersion);
  header.put_count(table.size());
  header.put(Checksum().add(table).value());
  Rope file(Bytes::of(std::string(kEngineMagic) + header.bytes() + table));
  file.pad();
  file.append(body);
  return file;
}

Container::Container(const OpenSource& source) : source_(source) {
  const auto check_range = [&](uint64_t offset, uint64_t size) {
    if (offset <= source.size() && size <= source.size() - offset) return;
    fail(ErrorCode::truncated_file, "the engine {} is cut short at {} bytes; copy or build it again",
         source.name(), source.size());
  };
  check_range(0, kHeaderBytes);
  const Bytes header_bytes = source.read(0, kHeaderBytes);
  Decoder header(header_bytes.view.substr(kEngineMagic.size()));
  if (const auto version = header.get<uint32_t>(); version != kFormatVersion) {
    fail(ErrorCode::incompatible_engine, "the engine {} has format version {}, and this release reads {}",
         source.name(), version, kFormatVersion);
  }
  const auto table_size = header.get<uint32_t>();
  check_range(kHeaderBytes, table_size);
  const Bytes table = read({"table", kHeaderBytes, table_size, header.get<uint64_t>()});
  try {
    entries_ = decode_table(table.view);
  } catch (const Error& error) {
    fail_damaged(error.what());
  }
  for (const Entry& entry : entries_) check_range(entry.offset, entry.size);
}

Container Container::retained() const {
  Container kept = *this;
  kept.source_ = source_.retained();
  return kept;
}

const Container::Entry* Container::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

Bytes Container::read(const Entry& entry) const {
  return read(entry, [](double /*fraction*/) {});
}

Bytes Container::read(const Entry& entry, FunctionRef<void(double)> progress) const {
  Checksum checksum;
  uint64_t done = 0;
  Bytes bytes = source_.read(entry.offset, entry.size, [&](std::string_view piece) {
    checksum.add(piece);
    done += piece.size();
    if (done % kBytesPerReport < piece.size() && done >= kBytesPerReport) progress(1.0 * done / entry.size);
  });
  verify(entry, checksum.value());
  return bytes;
}

Bytes Container::snapshot(const Entry& entry) const {
  Checksum checksum;
  Bytes bytes =
      source_.snapshot(entry.offset, entry.size, [&](std::string_view piece) { checksum.add(piece); });
  verify(entry, checksum.value());
  return bytes;
}

Bytes Container::map(const Entry& entry) const {
  Bytes bytes = source_.map().slice(entry.offset, entry.size);
  verify(entry, Checksum().add(bytes.view).value());
  return bytes;
}

void Container::verify(const Entry& entry, uint64_t checksum) const {
  if (checksum != entry.checksum) fail_damaged(text("its \"{}\" section fails its checksum", entry.name));
}

void Container::fail_damaged(std::string_view problem) const {
  fail(ErrorCode::damaged_engine, "the engine {} is damaged: {}; copy or build it again", source_.name(),
       problem);
}

}  // namespace planish
