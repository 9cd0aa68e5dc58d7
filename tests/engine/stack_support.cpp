#include "engine/stack_support.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/cell_list.h"
#include "core/gpu_kernels.h"

namespace elman::test {
namespace {

std::size_t turn_of_this_test(const StackCase& base) {
  const std::string_view name = testing::UnitTest::GetInstance()->current_test_info()->name();
  return std::accumulate(name.begin(), name.end(), base.seed);
}

std::vector<StackCase> offered_cases(const StackCase& base) {
  std::vector<StackCase> cases;
  const auto add = [&](Kernel kernel) {
    StackCase forced = base;
    forced.options.kernel = kernel;
    const bool has_defaults = base.description.precision == device().info().default_precision &&
                              base.sequence_type == DType::f32 && base.weight_type == DType::f32;
    if (multiplies_halves(kernel) && has_defaults) forced.description.precision = Precision::tf32;
    if (offers(kernel, forced.description.precision)) cases.push_back(forced);
  };
  if (!device().info().gpu) {
    add(Kernel::automatic);
    return cases;
  }
  if (!candidates_run()) std::ranges::for_each(kForcedKernels, add);
  if (full_run() || candidates_run()) {
    std::ranges::for_each(kCandidateKernels, add);
  } else {
    add(kCandidateKernels.at(turn_of_this_test(base) % kCandidateKernels.size()));
  }
  return cases;
}

void run_named(const StackCase& stack_case, const std::function<void(const StackCase&)>& test) {
  SCOPED_TRACE(describe(stack_case));
  try {
    test(stack_case);
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
}

}  // namespace

bool offers(Kernel kernel, Precision precision) {
  const DeviceInfo& info = device().info();
  if (!supports(precision)) return false;
  if (kernel == Kernel::automatic) return true;
  if (kernel == Kernel::step || kernel == Kernel::plain_step) return info.gpu;
  if (multiplies_halves(kernel) && precision != Precision::tf32) return false;
  // Newer GPUs that run sm_90 code say so in their description.
  if (kernel == Kernel::resident || kernel == Kernel::multicast)
    return precision != Precision::fp32 && info.description.ends_with(", sm_90)");
  return precision != Precision::fp32 && info.arch >= (family_of(kernel) == Kernel::cluster ? 90 : 80);
}

bool offers(const StackCase& stack_case) {
  const StackDescription& description = stack_case.description;
  const CellDescription& cell = description_of(description.cell);
  const Kernel kernel = stack_case.options.kernel;
  if (!offers(kernel, description.precision)) return false;
  if (kernel == Kernel::automatic || kernel == Kernel::step || kernel == Kernel::plain_step) return true;
  if (!cell.has(kernel) || (description.gate_inputs && family_of(kernel) == Kernel::fused_step)) return false;
  if (description.groups == 1 || kernel == Kernel::block) return true;
  return (kernel == Kernel::cluster || kernel == Kernel::grid) && description.group_units() > 16;
}

bool may_fuse_input(const StackCase& stack_case) {
  const Kernel kernel = stack_case.options.kernel;
  if (description_of(stack_case.description.cell).lean || stack_case.description.gate_inputs) return false;
  return kernel == Kernel::resident ||
         (is_persistent(kernel) && kernel != Kernel::direct && !multiplies_halves(kernel));
}

bool thorough() { return full_run() || !device().info().gpu; }

StackCase small_case(Index steps, Index batch) {
  return {.description = {.precision = device().info().default_precision, .input = 13, .hidden = 21},
          .steps = steps,
          .batch = batch};
}

void on_each_kernel(const StackCase& base, const std::function<void(const StackCase&)>& test) {
  for (const StackCase& stack_case : offered_cases(base)) {
    if (offers(stack_case)) run_named(stack_case, test);
  }
}

void on_each_kernel_and_cell(const StackCase& base, const std::function<void(const StackCase&)>& test) {
  std::size_t turn = turn_of_this_test(base);
  for (StackCase stack_case : offered_cases(base)) {
    for (std::size_t i = 0; i < kCells.size(); ++i) {
      stack_case.description.cell = kCells.at(turn++ % kCells.size());
      if (!offers(stack_case)) continue;
      run_named(stack_case, test);
      if (!thorough()) break;
    }
  }
}

Results run(const StackCase& stack_case, const StackData& data) {
  return check::run_stack(device(), stream(), stack_case, data);
}

void expect_within(const check::Report& report, double limit) {
  EXPECT_TRUE(report.within(limit)) << report.worst().name << " is beyond " << limit << ":\n" << describe(report);
}

void expect_right(const StackCase& stack_case, const StackData& data, const Results& got) {
  expect_within(judge(stack_case, data, got), stack_case.tolerance());
}

void expect_right(const StackCase& stack_case) {
  run_named(stack_case, [](const StackCase& tested) {
    const StackData data = make_data(tested);
    Fixture fixture(tested, data);
    for (const LayerPlan& layer : fixture.stack.layers()) {
      if (std::ranges::count(kGpuKernels, tested.options.kernel) == 0) break;
      EXPECT_EQ(name_of(layer.kernel), name_of(tested.options.kernel));
    }
    expect_right(tested, data, fixture.runner.run_passes());
    EXPECT_EQ(fixture.runner.take_status(), 0U);
  });
}

void expect_right_where_finite(const StackCase& stack_case, const StackData& data) {
  Results got = run(stack_case, data), wanted = expected_results(stack_case, data, got);
  for (auto& [name, array] : wanted) {
    reference::Vector& values = got.at(name).values;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(array.values[i]) && !std::isfinite(values[i])) array.values[i] = values[i] = 0;
    }
  }
  expect_within(check::compare(got, wanted), stack_case.tolerance());
}

void expect_same_bits(const Results& first, const Results& second) {
  EXPECT_FALSE(first.empty());
  EXPECT_EQ(check::differing_bits(first, second), std::vector<std::string>{});
}

void expect_error(Error::Kind kind, std::string_view text, const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error about '" << text << "'";
  } catch (const Error& error) {
    const std::string_view message = error.what();
    EXPECT_EQ(error.kind(), kind) << message;
    EXPECT_NE(message.find(text), std::string_view::npos) << message;
    EXPECT_EQ(message.find('\n'), std::string_view::npos) << message;
  }
}

reference::Array part_of(const reference::Array& array, Index first_step, Index steps, Index first_row, Index rows) {
  if (array.width == 0) return {};
  reference::Array part = reference::Array::zeros(steps, rows, array.width);
  for (Index step = 0; step < steps; ++step) {
    for (Index row = 0; row < rows; ++row) {
      std::ranges::copy(array.at(first_step + step, first_row + row), part.at(step, row).begin());
    }
  }
  return part;
}

bool is_of_weights(const std::string& result) {
  return std::ranges::any_of(check::kWeightMembers, [&](const check::WeightMember& member) {
    return result.starts_with(member.gradient_name);
  });
}

void expect_row_as_if_alone(const StackCase& stack_case, const StackData& data, const Results& got, Index row) {
  SCOPED_TRACE(testing::Message() << "row " << row);
  const Index length = data.input.lengths.empty() ? stack_case.steps : data.input.lengths[row];
  const auto sequence = [&](const reference::Array& array) { return part_of(array, 0, length, row, 1); };
  const auto state = [&](const reference::Array& array) { return part_of(array, 0, array.steps, row, 1); };
  StackData alone;
  alone.input = {.cell = data.input.cell,
                 .directions = data.input.directions,
                 .weights = data.input.weights,
                 .groups = data.input.groups};
  alone.input.x = sequence(data.input.x);
  std::ranges::transform(data.input.initial, alone.input.initial.begin(), state);
  alone.d_y = sequence(data.d_y);
  std::ranges::transform(data.d_final, alone.d_final.begin(), state);

  Results of_row;
  for (const auto& [name, array] : got) {
    if (!is_of_weights(name)) of_row[name] = name.starts_with('y') || name == "d_x" ? sequence(array) : state(array);
  }
  Results wanted = expected_results(stack_case, alone, of_row);
  std::erase_if(wanted, [&](const auto& entry) { return is_of_weights(entry.first); });
  expect_within(check::compare(of_row, wanted), stack_case.tolerance());
}

}  // namespace elman::test
