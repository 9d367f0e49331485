#include "runtime/dynamic_frame.hpp"

#include "base/dtype.hpp"

namespace planish {

void* DynamicFrame::output(size_t i, DType dtype, IntSpan shape) {
  Value& slot = slots_[node_.outputs[i]];
  if (!slot.is_tensor()) slot = Tensor(dtype, {}, nullptr, nullptr);
  Workspace::Block block = workspace_.take(std::max<size_t>(dense_bytes(dtype, shape), 1));
  const void* const data = block.get();
  slot.tensor().assign(dtype, shape, data, std::move(block));
  return slot.tensor().raw();
}

void* DynamicFrame::borrow(size_t bytes) {
  Workspace::Block& block = borrowed_.at(borrowed_count_++);
  block = workspace_.take(std::max<size_t>(bytes, 1));
  return const_cast<void*>(block.get());
}

void DynamicFrame::finish() {
  while (borrowed_count_ > 0) workspace_.give_back(std::exchange(borrowed_[--borrowed_count_], nullptr));
}

}  // namespace planish
