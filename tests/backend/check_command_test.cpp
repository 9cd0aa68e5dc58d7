#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "backend/stack_support.h"
#include "check/survey.h"
#include "core/gpu_kernels.h"
#include "support/program.h"

namespace elman::test {
namespace {

TEST(CheckCommand, SurveyHasEveryInstanceThatTheDeviceOffers) {
  if (!device().info().gpu) GTEST_SKIP() << "no GPU";
  std::multiset<std::string> subjects;
  for (const check::Trial& trial : check::survey(device(), {.widest = false})) subjects.insert(trial.subject);
  for (const Kernel kernel : kForcedKernels) {
    const auto precisions = std::ranges::count_if(kPrecisions, [&](Precision each) { return offers(kernel, each); });
    const std::string name(name_of(kernel));
    for (const char* form : {", small tile", ", large tile"}) {
      EXPECT_EQ(subjects.count(kernel == Kernel::plain_step ? name : name + form), kCells.size() * precisions) << name;
    }
    if (!is_persistent(kernel)) continue;
    EXPECT_EQ(subjects.count(name + ", small tile with U"), kCells.size() * precisions) << name;
    EXPECT_EQ(subjects.count(name + ", large tile with U"), kernel == Kernel::block ? kCells.size() * precisions : 0);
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
