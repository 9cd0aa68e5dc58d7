#pragma once

// What the stack's tests share.

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <limits>
#include <string_view>
#include <vector>

#include "elman/error.h"
#include "support/cells.h"
#include "support/device.h"
#include "verify/stack_runner.h"

namespace elman::test {

using check::Results;
using check::StackCase;
using check::StackData;

inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array kForcedKernels{Kernel::block, Kernel::cluster, Kernel::grid, Kernel::fused_step,
                                           Kernel::plain_step};
inline constexpr std::array kCandidateKernels{Kernel::resident, Kernel::multicast,  Kernel::direct,
                                              Kernel::mirrored, Kernel::half_block, Kernel::half_cluster,
                                              Kernel::half_grid};

/// Whether the device must run a small layer so. It is a rule of its own, and never asks the planner.
bool offers(Kernel kernel, Precision precision);

/// The same for the case's kernel and precision, given its cell, groups and inputs.
bool offers(const StackCase& stack_case);

/// Whether the case's kernel can be made to multiply by U itself, and not to.
bool may_fuse_input(const StackCase& stack_case);

/// Whether the long form of a test is due: always on the CPU, and on a GPU, which may be simulated, in a full run.
bool thorough();

/// One layer in the device's default precision, with I = 13 and H = 21.
StackCase small_case(Index steps, Index batch);

/// Calls `test` with the case on each kernel that the device offers, and names it in any failure. The candidates take
/// turns from test to test, unless the run is full or is for them alone. Those for tf32 get that for the default
/// precision.
void on_each_kernel(const StackCase& base, const std::function<void(const StackCase&)>& test);
/// The same for each cell if `thorough`. Otherwise the cells take turns, from a start that depends on the test's name.
void on_each_kernel_and_cell(const StackCase& base, const std::function<void(const StackCase&)>& test);

/// A stack on the device under test, with its data in place.
struct Fixture {
  Fixture(const StackCase& stack_case, const StackData& data, Backend& backend = device())
      : stack(backend, stack_case.planned(), stack_case.options), runner(backend, stream(), stack, stack_case, data) {}

  Stack stack;
  check::StackRunner runner;
};

Results run(const StackCase& stack_case, const StackData& data);

void expect_within(const check::Report& report, double limit);
void expect_right(const StackCase& stack_case, const StackData& data, const Results& got);
/// On the case's own data. Also holds the plan to a forced kernel.
void expect_right(const StackCase& stack_case);
/// `got` must be finite just where the reference is, and right there.
void expect_right_where_finite(const StackCase& stack_case, const StackData& data);
void expect_same_bits(const Results& first, const Results& second);
/// `action` must throw an Error of that kind, whose message is one line and has `text` in it.
void expect_error(Error::Kind kind, std::string_view text, const std::function<void()>& action);

/// Some steps and rows of an array. An absent one stays so.
reference::Array part_of(const reference::Array& array, Index first_step, Index steps, Index first_row, Index rows);

/// Whether a result is the gradient of a parameter, and so a sum over all rows and steps.
bool is_of_weights(const std::string& result);

/// One row of `got` must be what the reference makes of that sequence alone, without padding.
void expect_row_as_if_alone(const StackCase& stack_case, const StackData& data, const Results& got, Index row);

}  // namespace elman::test
