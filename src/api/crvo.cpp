#include "planish/crvo.hpp"

#include "compiler/network_impl.hpp"
#include "formats/crvo.hpp"
#include "formats/nnef/files.hpp"

namespace planish {

std::vector<std::byte> to_crvo(const Network& network) {
  const std::vector<Blob>& files = network.impl().blobs;
  std::vector<std::byte> asset;
  const auto append = [&](std::string_view piece) {
    const auto bytes = std::as_bytes(std::span(piece));
    asset.insert(asset.end(), bytes.begin(), bytes.end());
  };
  if (!files.empty() && files.front().name == kNnefBlob) {
    const std::string_view archive = files.front().bytes.view;
    append(crvo::header(crvo::Payload::nnef));
    // cervo reads only a plain tar.
    append(is_gzip(archive) ? std::string_view(nnef::pack(nnef::unpack("the model", archive))) : archive);
    return asset;
  }
  append(crvo::header(crvo::Payload::onnx));
  append(files.size() == 1 ? files.front().bytes.view : as_text(network.serialize()));
  return asset;
}

}  // namespace planish
