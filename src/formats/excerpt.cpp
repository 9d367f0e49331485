#include "formats/excerpt.hpp"

#include <algorithm>

#include "base/memory.hpp"
#include "base/snapshot.hpp"
#include "formats/engine/binary.hpp"

namespace planish {
namespace {

/// Sorts them, and joins those that touch or overlap.
std::vector<ByteRange> merged(std::vector<ByteRange> ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::offset);
  std::vector<ByteRange> result;
  for (const ByteRange& range : ranges) {
    if (result.empty() || range.offset > result.back().end()) {
      result.push_back(range);
    } else {
      result.back().size = std::max(result.back().end(), range.end()) - result.back().offset;
    }
  }
  return result;
}

bool is_prefix(const std::vector<ByteRange>& ranges) {
  return ranges.size() == 1 && ranges.front().offset == 0;
}

}  // namespace

Excerpt Excerpt::take(std::vector<ByteRange> ranges, Scanner scan) {
  ranges = merged(std::move(ranges));
  if (is_prefix(ranges)) {
    return plain(snapshot(ranges.front().size, [&](PieceVisitor put) { scan(ranges.front(), put); }));
  }
  Excerpt excerpt;
  Encoder table;
  table.put_count(ranges.size());
  uint64_t size = table.bytes().size() + ranges.size() * 3 * sizeof(uint64_t);
  for (const ByteRange& range : ranges) {
    // Weights that were aligned in the file stay so, and can be used without a copy.
    const uint64_t position = size + (range.offset - size) % kAlignment;
    excerpt.parts_.push_back({range, position});
    for (const uint64_t number : {range.offset, range.size, position}) table.put(number);
    size = position + range.size;
  }
  excerpt.bytes_ = snapshot(size, [&](PieceVisitor put) {
    put(table.bytes());
    uint64_t written = table.bytes().size();
    for (const auto& [range, position] : excerpt.parts_) {
      put(std::string(position - written, '\0'));
      scan(range, put);
      written = position + range.size;
    }
  });
  return excerpt;
}

Excerpt Excerpt::take(std::vector<ByteRange> ranges, const Bytes& file) {
  ranges = merged(std::move(ranges));
  if (is_prefix(ranges)) return plain(snapshot(file.slice(0, ranges.front().size)));
  return take(std::move(ranges),
              [&](ByteRange range, PieceVisitor visit) { visit(file.slice(range.offset, range.size).view); });
}

Excerpt Excerpt::plain(const Bytes& bytes) {
  Excerpt excerpt;
  excerpt.parts_ = {{.range = {0, bytes.size()}}};
  excerpt.bytes_ = bytes;
  excerpt.is_plain_ = true;
  return excerpt;
}

Excerpt Excerpt::decode(const Bytes& encoded) {
  Excerpt excerpt;
  excerpt.bytes_ = encoded;
  Decoder table(encoded.view);
  for (size_t left = table.get_count(); left > 0; --left) {
    const Part part{{table.get<uint64_t>(), table.get<uint64_t>()}, table.get<uint64_t>()};
    Decoder::expect(part.range.offset >= excerpt.end() && part.range.lies_within(UINT64_MAX) &&
                        ByteRange{part.position, part.range.size}.lies_within(encoded.size()),
                    "the engine's list of external data is damaged");
    excerpt.parts_.push_back(part);
  }
  return excerpt;
}

std::optional<Bytes> Excerpt::find(ByteRange range) const {
  const auto after =
      std::ranges::upper_bound(parts_, range.offset, {}, [](const Part& part) { return part.range.offset; });
  if (after == parts_.begin()) return std::nullopt;
  const Part& part = *std::prev(after);
  if (!range.lies_within(part.range.end())) return std::nullopt;
  return bytes_.slice(part.position + (range.offset - part.range.offset), range.size);
}

}  // namespace planish
