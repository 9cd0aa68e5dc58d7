#pragma once

#include <optional>
#include <string_view>

#include "core/arithmetic.h"

namespace elman {

/// All of `text` as a finite decimal number with an optional sign and exponent, whatever the locale.
std::optional<double> parse_number(std::string_view text);

/// The same with a comma in place of the point.
std::optional<double> parse_number_with_comma(std::string_view text);

/// All of `text` as digits.
std::optional<Index> parse_count(std::string_view text);

}  // namespace elman
