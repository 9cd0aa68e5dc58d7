#pragma once

// The equations of one hidden unit of each cell, for one step. They take nothing from core/cells but a cell's name.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "elman/types.h"

namespace elman::reference {

/// A unit's states, of which h is the first, or their gradients.
using UnitState = std::array<double, 4>;

/// What a unit's step depends on, or the gradient of that. Gates are in PyTorch's order.
struct UnitInput {
  std::array<double, 4> from_input{};  ///< U x + b_ih
  std::array<double, 4> from_state{};  ///< W h + b_hh
  UnitState last{};
  std::array<double, 4> parameters{};  ///< The unit's own.
  double clip = std::numeric_limits<double>::infinity();
};

enum class Curve : std::uint8_t { sigmoid, tanh, relu, exponential };

/// How a check gives a cell a long memory: it moves the bias of one of `Equations::curves` far in one direction.
struct LongMemory {
  int curve = 0;
  double direction = 1;
  /// A gate to move the other way, so that the state remembers without growing.
  std::optional<int> balancing_gate;
};

struct Equations {
  std::string_view name;
  std::string_view states = "h";  ///< A letter for each.
  int gates = 1;
  /// What each gate goes through, and after those each unit parameter.
  std::vector<Curve> curves;
  std::optional<LongMemory> memory;

  UnitState (*forward)(const UnitInput& input) = nullptr;
  /// `d_next` is the gradient of what forward returned. A ReLU passes it on if `output`, its h, is positive; and
  /// a cell that clips passes c's on if `output`, its c, is short of the limit.
  UnitInput (*backward)(const UnitInput& input, double output, const UnitState& d_next) = nullptr;

  bool clips = false;
  /// The two products are normalised before they reach a unit. With a c, the unit then gives its output gate for an h,
  /// which the tanh of the normalised c multiplies.
  bool normalises = false;
  /// Set for a state that must be positive to make sense.
  std::optional<int> positive_state;
  /// The gradients of its states other than h jump where two of its terms are equal, though those of h never do.
  bool has_ties = false;

  bool normalises_c() const { return normalises && states.size() > 1; }
  /// A norm's are the gains of U x, those of W h, and then the gain and the bias of c.
  int unit_parameters() const {
    return normalises ? 2 * gates + (normalises_c() ? 2 : 0) : static_cast<int>(curves.size()) - gates;
  }
  /// Whether rounding can switch a unit on or off, and so change its gradient by far more than it changes its output.
  bool switches() const { return curves.front() == Curve::relu; }
};

/// Throws if the cell has none here.
const Equations& equations_of(Cell cell);

}  // namespace elman::reference
