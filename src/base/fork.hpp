// A forked child has only the thread that forked, and whatever the others held stays held.
#pragma once

#include <cstdint>
#include <mutex>

namespace planish {

/// Goes up by one in each forked child.
uint64_t fork_count();

/// Guards the small tables of the process, each for a moment and with no callback inside. A fork waits for
/// it.
std::mutex& tables_mutex();

}  // namespace planish
