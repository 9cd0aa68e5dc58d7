#pragma once

#include <span>
#include <string>

#include "cli/command.h"

namespace elman::cli {

/// Sets the options that `arguments` and any config file give, and returns the command that they choose. Null if they
/// asked for the help or the version, which has then been written. Wrong usage is an invalid_argument Error.
const Command* parse(const Command& program, std::span<const std::string> arguments, const Console& console);

}  // namespace elman::cli
