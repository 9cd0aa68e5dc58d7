#pragma once

// The bytes of a file or a pipe, unpacked if they are gzip's.

#include <functional>
#include <string>
#include <string_view>

namespace elman {

/// Hands over the bytes in order, some kilobytes at a time. If there is an `on_pause`, a pipe's or a terminal's are not
/// held back until more come, and that is called when none are ready and after each MiB. An input that ends within a
/// moment of its first byte has no pause.
void read_source(const std::string& path, const std::function<void(std::string_view)>& take,
                 const std::function<void()>& on_pause = {});

}  // namespace elman
