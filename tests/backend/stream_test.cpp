// Memory, the order of work on streams, and capture.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <span>
#include <stdexcept>

#include "elman/error.h"
#include "support/arrays.h"

namespace elman::test {
namespace {

constexpr Index kCount = 700;

PlacedArray filled(double value) { return on_device(Array::row(Vector(kCount, value))); }

void add(const PlacedArray& addend, const PlacedArray& sum, Stream& on) {
  device().copy_one({.from = sum.view(), .to = sum.view(), .addend = addend.view()}, on);
}

void expect_all(const PlacedArray& array, double value) { EXPECT_EQ(array.download().values, Vector(kCount, value)); }

TEST(Memory, IsAlignedAndNullIfEmpty) {
  EXPECT_EQ(device().allocate(0), nullptr);
  EXPECT_EQ(device().allocate_staging(0), nullptr);
  const Memory first = device().allocate(1), second = device().allocate(3);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(first.get()) % 256, 0);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(second.get()) % 256, 0);
}

TEST(Memory, SaysHowMuchWasNeededAndGoesOnWorking) {
  try {
    device().allocate(Index{1} << 50);
    ADD_FAILURE() << "a pebibyte was allocated";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::out_of_memory);
    EXPECT_NE(std::string(error.what()).find(describe_bytes(Index{1} << 50)), std::string::npos) << error.what();
  }
  const PlacedArray array = filled(1);
  add(array, array, stream());
  expect_all(array, 2);
}

TEST(Streams, CopyThroughStagingMemoryInOrder) {
  constexpr Index kBytes = kCount * sizeof(float);
  const Memory staging = device().allocate_staging(kBytes);
  const std::span values(static_cast<float*>(staging.get()), kCount);
  std::ranges::fill(values, 3);
  const PlacedArray array = filled(0);
  const auto done = device().create_event();
  done->synchronize();
  stream().copy_bytes(array.view().data, values.data(), kBytes);
  add(array, array, stream());
  stream().fill_bytes(array.view().data, 0, sizeof(float));
  stream().copy_bytes(values.data(), array.view().data, kBytes);
  stream().record(*done);
  done->synchronize();
  EXPECT_EQ(values[0], 0);
  EXPECT_EQ(std::ranges::count(values, 6), kCount - 1);
}

TEST(Streams, AreOrderedByEvents) {
  const PlacedArray one = filled(1), sum = filled(0);
  const auto side = device().create_stream(Priority::high);
  const auto turn = device().create_event();
  for (int round = 0; round < 5; ++round) {
    add(one, sum, stream());
    stream().record(*turn);
    side->wait(*turn);
    add(sum, sum, *side);
    side->record(*turn);
    stream().wait(*turn);
  }
  expect_all(sum, 62);
}

TEST(Streams, FinishTheirWorkBeforeTheyDie) {
  const PlacedArray array = filled(1);
  add(array, array, *device().create_stream(Priority::normal));
  expect_all(array, 2);
}

TEST(Streams, HaveScratchMemoryOfTheirOwn) {
  // Tall enough for a GPU to keep partial sums.
  constexpr Index kRows = 1500, kWidth = 33;
  const auto matrix_of = [](double value) { return on_device(Array{1, kRows, kWidth, Vector(kRows * kWidth, value)}); };
  const PlacedArray ones = matrix_of(1), twos = matrix_of(2), first = filled(0), second = filled(0);
  const auto side = device().create_stream(Priority::normal);
  device().sum_columns({.matrix = ones.view(), .sums = floats_of(first)}, stream());
  device().sum_columns({.matrix = twos.view(), .sums = floats_of(second)}, *side);
  side->synchronize();
  EXPECT_EQ(std::ranges::count(first.download().values, kRows), kWidth);
  EXPECT_EQ(std::ranges::count(second.download().values, 2 * kRows), kWidth);
}

TEST(Capture, RunsNothingUntilItIsReplayedAndKeepsForksInOrder) {
  const PlacedArray one = filled(1), left = filled(0), right = filled(0);
  const auto side = device().create_stream(Priority::high);
  const auto fork = device().create_event(), join = device().create_event();
  const auto replay = stream().capture([&](Stream& main) {
    add(one, right, main);
    main.record(*fork);
    side->wait(*fork);
    add(right, right, *side);
    add(one, left, main);
    side->record(*join);
    main.wait(*join);
    add(right, left, main);
  });
  expect_all(left, 0);
  replay->launch(stream());
  expect_all(left, 3);
  replay->launch(*side);
  side->synchronize();
  expect_all(left, 10);
}

TEST(Capture, DrawsNewRandomNumbersAtEachReplay) {
  const auto states = on_device(std::vector<RandomState>{{.seed = 9, .offset = 4}, {}});
  const auto replay =
      stream().capture([&](Stream& main) { device().draw_random(states.data(), states.data() + 1, main); });
  for (const std::uint64_t offset : {4, 5}) {
    replay->launch(stream());
    const std::vector<RandomState> got = states.download(stream());
    EXPECT_EQ(got[0].offset, offset + 1);
    EXPECT_EQ(got[1].offset, offset);
    EXPECT_EQ(got[1].seed, 9);
  }
}

TEST(Capture, LeavesTheStreamUsableAfterAnError) {
  const PlacedArray array = filled(1);
  const auto work = [](Stream&) { throw std::runtime_error("no work"); };
  // A backend may put the work off until the launch.
  EXPECT_THROW(stream().capture(work)->launch(stream()), std::runtime_error);
  add(array, array, stream());
  expect_all(array, 2);
}

}  // namespace
}  // namespace elman::test
