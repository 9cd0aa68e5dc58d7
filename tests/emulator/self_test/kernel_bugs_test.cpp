// Each bug that is planted in a kernel must show, and the same kernel must pass without it.

#include <cmath>

#include "emulator/self_test/reversal_fixture.h"

namespace elman::test::planted {
namespace {

class KernelBugs : public ReversalTest {
 protected:
  auto through_grid() {
    return [this](const Reversal& reversal, cuda::CudaStream& on) {
      reverse_through_grid(reversal, upload<std::uint32_t>({0}), on);
    };
  }

  float warpgroup_sum(Bug bug) {
    auto* sum = allocate<float>(1);
    sum_in_warpgroup(sum, bug, stream());
    return download(sum, 1)[0];
  }

  template <class Reverse>
  void expect_report(Reverse reverse, Bug bug, const char* report) {
    EXPECT_DEATH(reverses(reverse, bug), report);
  }
};

TEST_F(KernelBugs, MendedKernelsPassUnderEverySeed) {
  EXPECT_EQ(failures(reverse_through_shared), 0);
  EXPECT_EQ(failures(reverse_through_async_copy), 0);
  EXPECT_EQ(failures(reverse_through_peer), 0);
  EXPECT_EQ(failures(through_grid()), 0);
  EXPECT_EQ(warpgroup_sum(Bug::none), 8);
}

TEST_F(KernelBugs, MissingBarrierGivesAWrongResult) {
  EXPECT_EQ(failures(reverse_through_shared, Bug::no_barrier), kSeeds);
  EXPECT_GE(failures(through_grid(), Bug::no_barrier), kSeeds / 5);
}

TEST_F(KernelBugs, MissingWaitGivesAWrongResult) {
  EXPECT_EQ(failures(reverse_through_async_copy, Bug::no_wait), kSeeds);
  EXPECT_EQ(failures(reverse_through_peer, Bug::no_wait), kSeeds);
  EXPECT_GE(failures(through_grid(), Bug::no_wait), kSeeds / 5);
  EXPECT_TRUE(std::isnan(warpgroup_sum(Bug::no_wait)));
}

TEST_F(KernelBugs, OutOfBoundsWritesAreReported) {
  expect_report(reverse_through_shared, Bug::write_after_global, "write just after 384 bytes of global memory");
  expect_report(reverse_through_shared, Bug::write_before_global, "write just before 384 bytes of global memory");
  expect_report(reverse_through_shared, Bug::write_far_from_global, "out-of-bounds access.*thread 0 .*planted.cu");
  expect_report(reverse_through_shared, Bug::write_after_shared, "out-of-bounds access");
  expect_report(reverse_through_shared, Bug::write_before_shared, "write just before 384 bytes of shared memory");
}

TEST_F(KernelBugs, OutOfBoundsReadsGiveNanOrAreReported) {
  EXPECT_EQ(failures(reverse_through_shared, Bug::read_after_global), kSeeds);
  expect_report(reverse_through_async_copy, Bug::read_after_global, "copy_async's source is out of bounds");
}

TEST_F(KernelBugs, MisalignedAccessIsReported) {
  expect_report(reverse_through_shared, Bug::misaligned_load, "misaligned access");
}

TEST_F(KernelBugs, DeadlocksAreReported) {
  expect_report(reverse_through_shared, Bug::part_of_block_at_barrier, "deadlock.*32 exited.*64 in sync_block");
  expect_report(reverse_through_shared, Bug::part_of_warp_at_shuffle, "deadlock.*1 in shuffle");
  expect_report(reverse_through_peer, Bug::wrong_byte_count, "deadlock.*96 in await_phase");
  expect_report(through_grid(), Bug::not_cooperative, "deadlock.*96 in await_count");
}

TEST_F(KernelBugs, SendsToABlockThatIsNotThereAreReported) {
  expect_report(reverse_through_peer, Bug::early_exit, "which has exited|exits while a send to it is in flight");
  expect_report(reverse_through_peer, Bug::no_barrier, "before it is initialised|no sync_cluster since");
}

TEST_F(KernelBugs, ChangingAnOperandInFlightIsReported) {
  EXPECT_DEATH(warpgroup_sum(Bug::operand_overwritten), "changed before the product was awaited");
}

}  // namespace
}  // namespace elman::test::planted
