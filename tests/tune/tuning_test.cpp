#include <gtest/gtest.h>

#include <algorithm>

#include "core/cell_list.h"
#include "engine/stack_support.h"
#include "support/faulty_backend.h"
#include "support/scratch_folder.h"
#include "tune/kernel_cache.h"

namespace elman::test {
namespace {

class Tuning : public testing::Test {
 protected:
  void SetUp() override {
    if (!device().info().gpu) GTEST_SKIP() << "no GPU";
  }

  KernelChoice choose(Index batch, std::string_view cache = "cache") const {
    return choose_by_timing(device(), small_case(2, batch).planned(), {}, folder.path(cache));
  }

  ScratchFolder folder;
};

TEST_F(Tuning, TimesEachKernelOnceAndThenRemembers) {
  const KernelChoice first = choose(2);
  const auto offered = [](Kernel kernel) { return offers(kernel, device().info().default_precision); };
  EXPECT_EQ(std::ssize(first.trials.timings), std::ranges::count_if(kGpuKernels, offered));
  EXPECT_EQ(first.kernel, std::ranges::min(first.trials.timings, {}, &KernelTiming::microseconds).kernel);
  EXPECT_EQ(first.trouble, "");

  const KernelChoice again = choose(2);
  EXPECT_EQ(again.kernel, first.kernel);
  EXPECT_TRUE(again.trials.timings.empty());

  const std::filesystem::path entry = *std::filesystem::directory_iterator(folder.path("cache"));
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 3);
  EXPECT_FALSE(choose(2).trials.timings.empty()) << "a damaged entry is not believed";
  EXPECT_TRUE(choose(2).trials.timings.empty()) << "and is replaced";
  EXPECT_FALSE(choose(3).trials.timings.empty()) << "another batch has its own entry";
}

TEST_F(Tuning, FindsEveryKernelRightInEveryKindOfStack) {
  for (int turn = 0; const Precision precision : kPrecisions) {
    if (!supports(precision)) continue;
    StackDescription stack = small_case(3, 4).planned();
    stack.precision = precision;
    stack.cell = kCells.at((turn + 3) % kCells.size());
    stack.bidirectional = turn % 2 == 0;
    stack.training = turn++ != 1;
    EXPECT_EQ(time_kernels(device(), stack, {}).faults, std::vector<std::string>{}) << name_of(precision);
  }
  const StackDescription fading{.cell = Cell::lstm,
                                .precision = Precision::fp16,
                                .input = 13,
                                .hidden = 21,
                                .layers = 9,
                                .max_steps = 2,
                                .max_batch = 2};
  EXPECT_EQ(time_kernels(device(), fading, {}).faults, std::vector<std::string>{});
}

TEST_F(Tuning, GroupsHaveEntriesOfTheirOwn) {
  StackDescription stack{.cell = Cell::slstm,
                         .precision = device().info().default_precision,
                         .input = 32,
                         .hidden = 8,
                         .max_steps = 2,
                         .max_batch = 2,
                         .gate_inputs = true};
  for (const Index groups : {1, 2}) {
    stack.groups = groups;
    const KernelTrials trials = choose_by_timing(device(), stack, {}, folder.path("cache")).trials;
    EXPECT_FALSE(trials.timings.empty()) << groups;
    EXPECT_EQ(trials.faults, std::vector<std::string>{}) << groups;
  }
}

TEST_F(Tuning, NeitherTimesNorRemembersAWrongKernel) {
  if (!offers(Kernel::block, Precision::fp16)) GTEST_SKIP() << "only the plain step";
  FaultyBackend faulty;
  for (const Pass spoilt : {Pass::forward, Pass::backward}) {
    faulty.spoils = [spoilt](const LayerPlan& plan, Pass pass) {
      return plan.kernel == Kernel::block && pass == spoilt;
    };
    const KernelChoice choice = choose_by_timing(faulty, small_case(2, 9).planned(), {}, folder.path("cache"));
    EXPECT_EQ(std::ranges::count(choice.trials.timings, Kernel::block, &KernelTiming::kernel), 0);
    EXPECT_EQ(choice.trials.faults.size(), 1U);
    EXPECT_NE(describe(choice).find("block is wrong"), std::string::npos) << describe(choice);
  }
}

TEST_F(Tuning, RefusesAWrongYardstick) {
  FaultyBackend faulty;
  faulty.spoils = [](const LayerPlan& /*plan*/, Pass pass) { return pass == Pass::backward; };
  expect_error(Error::Kind::failed, "plain step is wrong",
               [&] { time_kernels(faulty, small_case(2, 2).planned(), {}); });
}

TEST_F(Tuning, GoesOnAndSaysSoIfTheCacheCannotBeWritten) {
  folder.write("file", "in the way");
  const KernelChoice choice = choose(2, "file/cache");
  EXPECT_NE(choice.kernel, Kernel::automatic);
  EXPECT_NE(describe(choice).find("not cached"), std::string::npos);
}

TEST_F(Tuning, StackRunsOnTheChoiceUnlessAKernelIsForced) {
  static int calls = 0;
  calls = 0;
  StackOptions options{.choose_kernel = [](Backend&, const StackDescription&, const StackOptions&) {
    ++calls;
    return Kernel::plain_step;
  }};
  EXPECT_EQ(Stack(device(), small_case(9, 2).planned(), options).layers().front().kernel, Kernel::plain_step);
  options.kernel = Kernel::step;
  const Stack forced(device(), small_case(9, 2).planned(), options);
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace elman::test
