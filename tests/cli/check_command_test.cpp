#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/cell_list.h"
#include "core/gpu_kernels.h"
#include "engine/stack_support.h"
#include "support/cells.h"
#include "support/faulty_backend.h"
#include "support/program.h"
#include "verify/repeated_case.h"
#include "verify/survey.h"

namespace elman::test {
namespace {

/// Among those that have the kernel.
std::size_t cells_that(Kernel kernel, bool (*holds)(const reference::Equations&)) {
  return std::ranges::count_if(
      kCells, [&](Cell cell) { return description_of(cell).has(kernel) && holds(reference::equations_of(cell)); });
}

TEST(CheckCommand, SurveyHasEveryInstanceThatTheDeviceOffers) {
  if (!device().info().gpu) GTEST_SKIP() << "no GPU";
  std::multiset<std::string> subjects;
  for (const check::Trial& trial : check::survey(device(), {.thorough = false})) subjects.insert(trial.subject);
  for (const Kernel kernel : kForcedKernels) {
    const auto precisions = std::ranges::count_if(kPrecisions, [&](Precision each) { return offers(kernel, each); });
    const std::string name(name_of(kernel));
    const std::size_t all = cells_that(kernel, [](const auto&) { return true; }) * precisions,
                      full = full_cells().size() * precisions;
    if (kernel == Kernel::plain_step) {
      EXPECT_EQ(subjects.count(name), all);
    } else {
      EXPECT_EQ(subjects.count(name + ", small tile"), all) << name;
      EXPECT_EQ(subjects.count(name + ", large tile"),
                kernel == Kernel::block || kernel == Kernel::fused_step ? all : full)
          << name;
    }
    EXPECT_EQ(subjects.count(name + ", saturated"),
              precisions > 0 ? cells_that(kernel, [](const auto& cell) { return !cell.switches(); }) : 0)
        << name;
    if (!is_persistent(kernel)) continue;
    EXPECT_EQ(subjects.count(name + ", long"), precisions > 0 ? 2 : 0) << name;
    EXPECT_EQ(subjects.count(name + ", small tile with U"), full) << name;
    EXPECT_EQ(subjects.count(name + ", large tile with U"), kernel == Kernel::block ? full : 0);
  }
}

TEST(CheckCommand, ThoroughSurveyLooksForRacesInEveryKernelThatHandsOver) {
  if (!offers(Kernel::block, Precision::fp16)) GTEST_SKIP() << "only the plain step";
  const Precision precision = device().info().default_precision;
  std::multiset<std::string> subjects;
  for (const check::Trial& trial : check::survey(device(), {.precision = precision})) subjects.insert(trial.subject);
  for (const Kernel kernel : kForcedKernels) {
    if (!offers(kernel, precision)) continue;
    const std::string name(name_of(kernel));
    EXPECT_EQ(subjects.count(name + ", long memory"),
              cells_that(kernel, [](const auto& cell) { return cell.memory.has_value(); }))
        << name;
    for (const char* form : {", wide, repeated", ", crowded, repeated"}) {
      EXPECT_EQ(subjects.count(name + form), kernel == Kernel::plain_step ? 0U : 2U) << name << form;
    }
  }
}

TEST(CheckCommand, RepeatingFindsAFaultThatTheFirstRunLacks) {
  if (!offers(Kernel::grid, Precision::fp16)) GTEST_SKIP() << "no grid";
  StackCase tested = small_case(3, 2);
  tested.options.kernel = Kernel::grid;
  tested.description.recurrent_dropout = 0.2F;
  EXPECT_TRUE(check_repeatedly(device(), stream(), tested).within(tested.tolerance()));
  FaultyBackend faulty;
  for (const int spoilt_run : {1, 2}) {
    faulty.spoils = [spoilt_run, run = 0](const LayerPlan& plan, Pass pass) mutable {
      return plan.kernel == Kernel::grid && pass == Pass::backward && ++run == spoilt_run;
    };
    EXPECT_FALSE(check_repeatedly(faulty, stream(), tested).within(tested.tolerance())) << spoilt_run;
  }
}

/// This executes every instance of every recurrent kernel.
TEST(CheckCommand, PassesAndPrintsATable) {
  const bool gpu = device().info().gpu;
  const ScratchFolder folder;
  const ProgramRun result = run_elman(
      folder, std::string(gpu ? "check --device cuda" : "check --device cpu") + (thorough() ? "" : " --quick"));
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  for (const char* part : {"lstm ", "loss in chunks", " passed\n"}) {
    EXPECT_NE(result.out.find(part), std::string::npos) << part << '\n' << result.out;
  }
  EXPECT_EQ(result.out.find("FAILED"), std::string::npos);
}

}  // namespace
}  // namespace elman::test
