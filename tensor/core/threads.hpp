#pragma once

namespace ebb::detail {

/// From now on, operations that this thread calls use no others.
void keep_work_on_this_thread();

}  // namespace ebb::detail
