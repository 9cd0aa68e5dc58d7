#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "backend/planner/layer_planner.h"
#include "core/cell_list.h"
#include "engine/describe_plan.h"
#include "engine/ordering.h"

namespace elman::test {
namespace {

using Lines = std::vector<std::string>;

StackPlan plan_on(std::string_view gpu, const StackDescription& description, const StackOptions& options = {}) {
  return StackPlan::make(*make_gpu_planner(known_gpu(gpu)), description, options);
}

StackDescription lstm(Index hidden, int layers, Index steps, Index batch) {
  return {.cell = Cell::lstm,
          .precision = Precision::bf16,
          .input = hidden,
          .hidden = hidden,
          .layers = layers,
          .max_steps = steps,
          .max_batch = batch};
}

int task_named(const Program& program, std::string_view name) {
  const std::vector<Task>& tasks = program.graph.tasks();
  const auto found = std::ranges::find(tasks, name, &Task::name);
  if (found == tasks.end()) throw std::logic_error(fmt::format("there is no task {}", name));
  return static_cast<int>(found - tasks.begin());
}

bool overlap(const StackPlan& plan, Pass pass, std::string_view one, std::string_view other) {
  const Program& program = plan.program(pass);
  return Ordering(program.graph, program.schedule).side_by_side(task_named(program, one), task_named(program, other));
}

TEST(Schedule, EveryReadFollowsItsWriteInRandomPlans) {
  std::mt19937 random(7);
  const auto up_to = [&](int most) { return static_cast<int>(random() % most) + 1; };
  const auto coin = [&] { return up_to(2) == 1; };
  for (int round = 0; round < 120; ++round) {
    const Cell cell = kCells.at(round % kCells.size());
    StackDescription description{.cell = cell,
                                 .precision = kPrecisions.at(up_to(4) - 1),
                                 .input = up_to(100),
                                 .hidden = 20 + up_to(200),
                                 .projection = cell == Cell::lstm && coin() ? 16 : 0,
                                 .layers = up_to(3),
                                 .bidirectional = coin(),
                                 .dropout = coin() ? 0.5F : 0,
                                 .recurrent_dropout = coin() ? 0.5F : 0,
                                 .max_steps = 4 + up_to(20),
                                 .max_batch = up_to(300),
                                 .training = round % 5 > 0,
                                 .gate_inputs = round % 7 == 0};
    if (description.gate_inputs) description.input = description.directions() * gate_count(cell) * description.hidden;
    const StackOptions options{.kernel = coin() ? Kernel::step : Kernel::automatic,
                               .shards = up_to(4) - 1,
                               .chunk_steps = coin() ? 2 + up_to(6) : 0,
                               .streams = up_to(9) - 1,
                               .checkpointed = coin()};
    const StackPlan plan = plan_on(coin() ? "h100" : "a100", description, options);
    const Program &forward = plan.program(Pass::forward), &backward = plan.program(Pass::backward);
    ASSERT_EQ(Ordering(forward.graph, forward.schedule).faults(), Lines{}) << describe_as_text(plan);
    ASSERT_EQ(Ordering(backward.graph, backward.schedule).faults(&forward.graph), Lines{}) << describe_as_text(plan);
  }
}

TEST(Schedule, ProofFailsWithoutAnyOneOfItsEvents) {
  const StackPlan plan = plan_on("h100", lstm(256, 2, 32, 16), {.chunk_steps = 8});
  const Program& program = plan.program(Pass::forward);
  int waits = 0;
  for (std::size_t step = 0; step < program.schedule.steps.size(); ++step) {
    for (std::size_t wait = 0; wait < program.schedule.steps[step].waits.size(); ++wait, ++waits) {
      Schedule broken = program.schedule;
      broken.steps[step].waits.erase(broken.steps[step].waits.begin() + static_cast<std::ptrdiff_t>(wait));
      EXPECT_NE(Ordering(program.graph, broken).faults(), Lines{}) << "step " << step << ", wait " << wait;
    }
  }
  EXPECT_GT(waits, 10);
}

TEST(Schedule, ProofNoticesABufferThatIsReusedTooSoon) {
  TaskGraph graph;
  const int buffer = graph.buffer("ring");
  graph.add({.name = "first", .writes = {{buffer, 0}}});
  graph.add({.name = "second", .writes = {{buffer, 1}}});
  graph.add({.name = "reader", .reads = {{buffer, 0}}});
  EXPECT_EQ(Ordering(graph, place_on_streams(graph, {2}, 1)).faults(),
            Lines{"reader wants content 0 of ring, and finds 1"});
}

TEST(Schedule, DirectionsAndShardsRunSideBySide) {
  StackDescription description = lstm(128, 1, 32, 128);
  description.bidirectional = true;
  const StackPlan plan = plan_on("h100", description, {.shards = 2, .chunk_steps = 32});
  EXPECT_TRUE(overlap(plan, Pass::forward, "FORWARD l0> s0 k0", "FORWARD l0< s0 k0"));
  EXPECT_TRUE(overlap(plan, Pass::forward, "FORWARD l0> s0 k0", "FORWARD l0> s1 k0"));
  EXPECT_TRUE(overlap(plan, Pass::backward, "BACKWARD l0> s0 k0", "BACKWARD l0< s1 k0"));
}

TEST(Schedule, LayersFormAWavefrontWithProductsAndCopiesAroundIt) {
  const StackPlan plan = plan_on("h100", lstm(256, 2, 512, 16), {.chunk_steps = 128});
  EXPECT_TRUE(overlap(plan, Pass::forward, "FORWARD l0> s0 k2", "FORWARD l1> s0 k1"));
  EXPECT_TRUE(overlap(plan, Pass::forward, "FORWARD l0> s0 k0", "U x l0> s0 k1"));
  EXPECT_TRUE(overlap(plan, Pass::forward, "FORWARD l0> s0 k0", "read x l0> s0 k2"));
  EXPECT_TRUE(overlap(plan, Pass::backward, "BACKWARD l1> s0 k1", "BACKWARD l0> s0 k2"));
  EXPECT_TRUE(overlap(plan, Pass::backward, "BACKWARD l0> s0 k1", "dU, dW, db l0> s0 k2"));
  EXPECT_FALSE(overlap(plan, Pass::forward, "FORWARD l0> s0 k1", "FORWARD l1> s0 k1"));
}

TEST(Schedule, PlanCutsALongStackIntoChunksUnasked) {
  EXPECT_GT(plan_on("h100", lstm(256, 3, 512, 16)).layout().partition().chunks, 2);
}

TEST(Schedule, StreamsPlaceTheWorkWithoutChangingIt) {
  const auto tasks_of = [](const StackPlan& plan) {
    Lines names;
    for (const Task& task : plan.program(Pass::backward).graph.tasks()) names.push_back(task.name);
    return names;
  };
  const StackPlan unbounded = plan_on("h100", lstm(256, 3, 256, 256));
  for (int streams = 1; streams <= 8; ++streams) {
    const StackPlan plan = plan_on("h100", lstm(256, 3, 256, 256), {.streams = streams});
    std::set<int> used;
    for (const Schedule::Step& step : plan.program(Pass::backward).schedule.steps) used.insert(step.stream);
    EXPECT_LE(std::ssize(used), streams);
    EXPECT_EQ(used.size() > 1, streams > 1);
    EXPECT_EQ(tasks_of(plan), tasks_of(unbounded));
  }
}

/// The most SMs that recurrences can hold at once: the heaviest set of them in which no two are ordered.
int most_held_at_once(const Program& program, const Ordering& ordering, std::vector<int> candidates) {
  int most = 0;
  while (!candidates.empty()) {
    const int task = candidates.back();
    candidates.pop_back();
    std::vector<int> beside = candidates;
    std::erase_if(beside, [&](int other) { return !ordering.side_by_side(task, other); });
    most = std::max(most, program.graph.tasks()[task].multiprocessors + most_held_at_once(program, ordering, beside));
  }
  return most;
}

TEST(Schedule, GridKernelsThatMayRunTogetherFitTheGpuTogether) {
  bool some_share = false;
  for (const std::string_view gpu : {"h100", "a100", "rtx4090", "rtx5090"}) {
    for (const Index hidden : {256, 512, 1024, 1536}) {
      for (const bool bidirectional : {false, true}) {
        StackDescription description = lstm(hidden, 3, 24, 32);
        description.bidirectional = bidirectional;
        const StackPlan plan =
            plan_on(gpu, description, {.kernel = Kernel::grid, .shards = 2, .chunk_steps = 8, .checkpointed = true});
        for (const Pass pass : {Pass::forward, Pass::backward}) {
          const Program& program = plan.program(pass);
          std::vector<int> recurrences;
          for (int task = 0; task < std::ssize(program.graph.tasks()); ++task) {
            if (program.graph.tasks()[task].name.find("WARD") != std::string::npos) recurrences.push_back(task);
          }
          const int held = most_held_at_once(program, Ordering(program.graph, program.schedule), recurrences);
          EXPECT_LE(held, known_gpu(gpu).multiprocessors) << gpu << ", H=" << hidden;
          some_share |= held > plan.layout().layers().front().multiprocessors;
        }
      }
    }
  }
  EXPECT_TRUE(some_share);
}

TEST(Schedule, CheckpointedMemoryGrowsWithTheRootOfT) {
  const auto bytes = [](Index steps, bool checkpointed) {
    return plan_on("h100", lstm(256, 2, steps, 32), {.checkpointed = checkpointed}).total_bytes();
  };
  EXPECT_LE(10 * bytes(10000, true), bytes(10000, false));
  EXPECT_LE(bytes(40000, true), 2 * bytes(10000, true));
}

}  // namespace
}  // namespace elman::test
