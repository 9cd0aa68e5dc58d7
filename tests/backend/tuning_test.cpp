#include <gtest/gtest.h>

#include <algorithm>

#include "backend/stack_support.h"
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
  EXPECT_EQ(std::ssize(first.timings), std::ranges::count_if(kForcedKernels, offered));
  EXPECT_EQ(first.kernel, std::ranges::min(first.timings, {}, &KernelTiming::microseconds).kernel);
  EXPECT_EQ(first.trouble, "");

  const KernelChoice again = choose(2);
  EXPECT_EQ(again.kernel, first.kernel);
  EXPECT_TRUE(again.timings.empty());

  const std::filesystem::path entry = *std::filesystem::directory_iterator(folder.path("cache"));
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 3);
  EXPECT_FALSE(choose(2).timings.empty()) << "a damaged entry is not believed";
  EXPECT_TRUE(choose(2).timings.empty()) << "and is replaced";
  EXPECT_FALSE(choose(3).timings.empty()) << "another batch has its own entry";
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
