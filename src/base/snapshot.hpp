// An engine must be able to save its model after the model's file has changed, but should not hold the
// weights in memory a second time for that. So a model's bytes are copied to a *snapshot*: a temporary file
// without a name, mapped read-only, which costs memory only while it is being read and vanishes with its last
// owner.
#pragma once

#include "base/file.hpp"

namespace planish {

/// `produce` gives exactly `size` bytes, piece by piece. They stay in ordinary memory if they are few, or if
/// the temporary folder has no room for them. Either way they are aligned to `kAlignment`.
Bytes snapshot(uint64_t size, FunctionRef<void(PieceVisitor)> produce);

/// The same bytes, unchanged wherever a snapshot would free no memory.
Bytes snapshot(const Bytes& bytes);

bool is_snapshot(const std::shared_ptr<const void>& owner);

/// Takes a snapshot's pages out of the process's memory; they come back when they are next read. It does
/// nothing for any other owner.
void evict(const std::shared_ptr<const void>& owner);

}  // namespace planish
