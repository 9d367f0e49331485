#include "compiler/source_nodes.hpp"

#include <algorithm>

namespace planish {

std::vector<SourceNode> source_nodes(const Node& node) {
  std::vector<SourceNode> nodes;
  const auto add = [&](const std::shared_ptr<const Origin>& origin) {
    if (origin) nodes.push_back({origin->index, origin->name, origin->op});
  };
  add(node.origin);
  std::ranges::for_each(node.absorbed, add);
  std::ranges::sort(nodes, {}, &SourceNode::index);
  return nodes;
}

}  // namespace planish
