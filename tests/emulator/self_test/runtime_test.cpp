// The emulated runtime must expose a missing dependency, and refuse what CUDA refuses.

#include <algorithm>
#include <cmath>

#include "elman/error.h"
#include "emulator/self_test/reversal_fixture.h"

namespace elman::test::planted {
namespace {

using cuda::CudaStream;

class Runtime : public ReversalTest {
 protected:
  /// Reverses three times, the second time on the side stream, with or without each of its two dependencies.
  auto detour(bool fork, bool join) {
    return [this, fork, join](const Reversal& whole, CudaStream& main) {
      auto *first = allocate<float>(kThreads), *second = allocate<float>(kThreads);
      queue_detour({whole.from, first}, {first, second}, {second, whole.to}, main, fork, join);
    };
  }

  void queue_detour(const Reversal& before, const Reversal& aside, const Reversal& after, CudaStream& main, bool fork,
                    bool join) {
    order(main, side_);
    reverse_through_shared(before, main);
    if (fork) order(main, side_);
    reverse_through_shared(aside, side_);
    if (join) order(side_, main);
    reverse_through_shared(after, main);
  }

  /// As detour, from a graph.
  auto replayed_detour(bool fork, bool join) {
    return [this, fork, join](const Reversal& whole, CudaStream& main) {
      auto *first = allocate<float>(kThreads), *second = allocate<float>(kThreads);
      main.capture([&](Stream& /*same*/) {
            queue_detour({whole.from, first}, {first, second}, {second, whole.to}, main, fork, join);
          })
          ->launch(main);
    };
  }

  void order(Stream& earlier, Stream& later) {
    earlier.record(*event_);
    later.wait(*event_);
  }

  template <class Work>
  static std::string error_of(Work work) {
    try {
      work();
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  }

  template <class Work>
  void expect_refusal(Work work, const char* cause) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, error_of(work));
  }

  void expect_refused_capture(const std::function<void(Stream&)>& work, const char* cause) {
    expect_refusal([&] { stream().capture(work); }, cause);
    EXPECT_TRUE(reverses(detour(true, true))) << "both streams must work again";
  }

  Stream& side() { return side_; }
  Event& event() { return *event_; }

 private:
  CudaStream side_{0, Priority::high};
  std::unique_ptr<Event> event_ = cuda::create_event_on(0);
};

TEST_F(Runtime, MissingStreamDependencyGivesAWrongResult) {
  EXPECT_EQ(failures(detour(true, true)), 0);
  EXPECT_GE(failures(detour(false, true)), kSeeds / 4);
  EXPECT_GE(failures(detour(true, false)), kSeeds / 4);
}

TEST_F(Runtime, MissingDependencyInAGraphGivesAWrongResult) {
  EXPECT_EQ(failures(replayed_detour(true, true)), 0);
  EXPECT_GE(failures(replayed_detour(false, true)), kSeeds / 4);
}

TEST_F(Runtime, WorkIsNotDoneUntilTheHostWaits) {
  const Memory pinned = cuda::allocate_pinned(0, sizeof(float));
  const auto* value = static_cast<const float*>(pinned.get());
  stream().copy_bytes(pinned.get(), upload<float>({7}), sizeof(float));
  stream().record(event());
  EXPECT_TRUE(std::isnan(*value));
  event().synchronize();
  EXPECT_EQ(*value, 7);
}

TEST_F(Runtime, FreshMemoryIsNan) {
  constexpr Index kCount = 5 << 20;
  EXPECT_TRUE(std::ranges::all_of(download(allocate<float>(kCount), kCount), [](float x) { return std::isnan(x); }));
}

TEST_F(Runtime, CaptureRunsNothingAndEachReplayRunsAll) {
  float* values = upload(ascending());
  const emulator::Counts before = emulator::counts();
  const auto replay = stream().capture([&](Stream& /*same*/) { reverse_through_shared({values, values}, stream()); });
  for (int replays = 0; replays < 3; ++replays) {
    EXPECT_EQ(download(values, kThreads), replays % 2 == 0 ? ascending() : descending());
    replay->launch(stream());
  }
  const emulator::Counts after = emulator::counts();
  EXPECT_EQ(after.launches - before.launches, 1);
  EXPECT_EQ(after.graph_launches - before.graph_launches, 3);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_GE(after.host_waits - before.host_waits, 3);
}

TEST_F(Runtime, CapturesFollowCudasRules) {
  expect_refused_capture([this](Stream& /*same*/) { allocate<float>(1); }, "not permitted");
  expect_refused_capture([](Stream& same) { same.synchronize(); }, "not permitted");
  expect_refused_capture([this](Stream& /*same*/) { side().synchronize(); }, "not permitted");
  expect_refused_capture([this](Stream& same) { order(side(), same); }, "work outside it");
  expect_refusal([this] { reverses(replayed_detour(true, false)); }, "unjoined");
}

TEST_F(Runtime, LaunchLimitsAreEnforced) {
  const auto verdict = [this](const cuda::LaunchShape& shape) {
    return error_of([&] { do_nothing(shape, stream()); }) == "no error";
  };
  constexpr Index kMostShared = 227 << 10;
  EXPECT_TRUE(verdict({.threads = 1024, .shared_bytes = kMostShared}));
  EXPECT_FALSE(verdict({.threads = 1025}));
  EXPECT_FALSE(verdict({.threads = 32, .shared_bytes = kMostShared + 1}));
  EXPECT_FALSE(verdict({.blocks_x = 0, .threads = 32}));
  EXPECT_FALSE(verdict({.blocks_y = 65536, .threads = 32}));
  EXPECT_TRUE(verdict({.blocks_x = 32, .threads = 32, .cluster_blocks = 16}));
  EXPECT_FALSE(verdict({.blocks_x = 17, .threads = 32, .cluster_blocks = 17}));
  EXPECT_FALSE(verdict({.blocks_x = 3, .threads = 32, .cluster_blocks = 2}));
  EXPECT_TRUE(verdict({.blocks_x = 132, .threads = 32, .shared_bytes = kMostShared, .cooperative = true}));
  EXPECT_FALSE(verdict({.blocks_x = 133, .threads = 32, .shared_bytes = kMostShared, .cooperative = true}));
}

TEST_F(Runtime, MemoryBelongsToOneDevice) {
  const Memory other = cuda::allocate_on(1, 100);
  cudaPointerAttributes attributes{};
  ASSERT_EQ(cudaPointerGetAttributes(&attributes, static_cast<char*>(other.get()) + 99), cudaSuccess);
  EXPECT_EQ(std::pair(attributes.type, attributes.device), std::pair(cudaMemoryTypeDevice, 1));
  ASSERT_EQ(cudaPointerGetAttributes(&attributes, &attributes), cudaSuccess);
  EXPECT_EQ(attributes.type, cudaMemoryTypeUnregistered);
  EXPECT_DEATH((stream().fill_bytes(other.get(), 0, 100), stream().synchronize()), "is on device 1");
  expect_refusal([] { cuda::allocate_on(0, Index{1} << 40); }, "out of memory");
}

TEST_F(Runtime, CopiesPastAnAllocationAreReported) {
  EXPECT_DEATH(download(allocate<float>(3), 4), "a copy's source is out of bounds");
}

}  // namespace
}  // namespace elman::test::planted
