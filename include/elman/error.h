#pragma once

#include <stdexcept>
#include <string>

namespace elman {

/// Every failure that elman reports. The message is one line that names the cause and, if there is one, the remedy.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid_argument,  ///< The caller asked for something contradictory or out of range.
    bad_input,         ///< A file is missing, malformed or damaged.
    unsupported,       ///< The request is sound, but this device or build cannot serve it.
    out_of_memory,
    failed,  ///< The device, the system or the computation failed.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace elman
