// Teams of the sizes that load can leave, and teams that break up in the middle of a job.

#include <gtest/gtest.h>

#include <array>
#include <ctime>
#include <limits>
#include <thread>
#include <vector>

#include "backend/cpu/open.h"
#include "backend/cpu/scripted_governor.h"
#include "backend/cpu/threads.h"
#include "engine/plan.h"
#include "support/cells.h"
#include "verify/stack_runner.h"

namespace elman::cpu {
namespace {

using namespace std::chrono_literals;
using check::StackCase;

/// All tests of this program get the threads that they ask for, however busy the machine is.
ScriptedGovernor whole_teams(kNever);
const GovernorScope whole_teams_scope(whole_teams);

constexpr int kThreads = 4;

check::Results run_under(Governor& governor, const StackCase& tested, int threads = kThreads) {
  const GovernorScope scope(governor);
  const std::unique_ptr<Backend> backend = open_cpu_backend(threads);
  return run_stack(*backend, *backend->create_stream(Priority::normal), tested, make_data(tested));
}

StackCase case_of(Cell cell, Index hidden, Index steps, Index batch) {
  return {.description = {.cell = cell,
                          .input = 70,
                          .hidden = hidden,
                          .projection = cell == Cell::lstm ? hidden / 2 : 0,
                          .bidirectional = true,
                          .recurrent_dropout = 0.2F},
          .steps = steps,
          .batch = batch,
          .ragged = batch > 1,
          .resets = true};
}

using Names = std::vector<std::string>;

TEST(Teams, UnderABudgetBackwardMayHaveOtherThreadsThanForward) {
  StackCase tested{.description = {.cell = Cell::lstm, .input = 16, .hidden = 32}, .steps = 128, .batch = 16};
  const check::StackData data = make_data(tested);
  const std::unique_ptr<Backend> one = open_cpu_backend(1), many = open_cpu_backend(kThreads);
  const std::unique_ptr<Stream> stream = one->create_stream(Priority::normal);
  // The budgets lie on both sides of each point at which a plan for one thread takes shorter chunks.
  tested.options.memory_budget = Stack(*one, tested.planned()).plan().total_bytes();
  for (int turn = 0; turn < 5; ++turn) {
    Stack forward(*many, tested.planned(), tested.options), backward(*one, tested.planned(), tested.options);
    ASSERT_EQ(forward.saved_bytes(), backward.saved_bytes());
    EXPECT_LE(forward.plan().total_bytes(), tested.options.memory_budget);
    check::StackRunner runner(*many, *stream, forward, tested, data);
    runner.poison();
    forward.forward(runner.run, runner.forward, *stream);
    backward.backward(runner.run, runner.backward, *stream);
    EXPECT_TRUE(judge(tested, data, runner.results()).within(tested.tolerance())) << describe(tested);
    tested.options.memory_budget = backward.plan().total_bytes() - (turn % 2 == 0 ? 1 : 0);
  }
}

TEST(Teams, GetTheScratchThatABudgetLeaves) {
  const StackDescription layer{.cell = Cell::lstm, .input = 128, .hidden = 128, .max_steps = 64, .max_batch = 32};
  const std::unique_ptr<Backend> backend = open_cpu_backend(kThreads);
  const Index unbounded = StackPlan::make(*backend, layer, {}).total_bytes();
  const auto threads_under = [&](Index budget) {
    return StackPlan::make(*backend, layer, {.memory_budget = budget}).layout().layers().front().multiprocessors;
  };
  EXPECT_EQ(threads_under(unbounded), kThreads);
  EXPECT_EQ(threads_under(unbounded - 1), kThreads - 1);
}

TEST(Teams, OfAnySizeGiveTheSameBits) {
  for (const Cell cell : test::cells_without_norms()) {
    StackCase in_place = case_of(cell, 600, 12, 2);
    in_place.description.projection = 0;
    in_place.description.backward_takes_weights = in_place.description.fp32_weights = true;
    for (const StackCase& tested : {case_of(cell, 150, 12, 53), case_of(cell, 600, 12, 1), in_place}) {
      const check::Results whole = run_under(whole_teams, tested);
      for (int most = 1; most < kThreads; ++most) {
        ScriptedGovernor governor(most);
        EXPECT_EQ(check::differing_bits(whole, run_under(governor, tested)), Names{}) << most << describe(tested);
        EXPECT_EQ(governor.largest_team, most);
      }
    }
  }
}

TEST(Teams, OfAnySizeSweepParallelTimeAlike) {
  // With three sequences, a thread's rows may end within one's chunks and go on into the next one's.
  for (const Index batch : {1, 3}) {
    StackCase tested = case_of(Cell::lstm, 40, 1003, batch);
    tested.options = {.parallel_time = true, .leg_steps = 8, .chunk_legs = 6};
    const check::Results whole = run_under(whole_teams, tested);
    EXPECT_TRUE(judge(tested, make_data(tested), whole).within(tested.tolerance()));
    for (int most = 1; most < kThreads; ++most) {
      ScriptedGovernor governor(most);
      EXPECT_EQ(check::differing_bits(whole, run_under(governor, tested)), Names{}) << most << describe(tested);
      EXPECT_EQ(governor.largest_team, most);
    }
  }
}

TEST(Teams, OfAnySizeGiveTheSameProducts) {
  const std::unique_ptr<Backend> backend = open_cpu_backend(kThreads);
  const std::unique_ptr<Stream> stream = backend->create_stream(Priority::normal);
  // oneDNN has other code for a single row and for small blocks. The last has several bands for each thread.
  for (const auto& [rows, columns, depth] :
       {std::array<Index, 3>{4, 16, 110'000}, {2, 2100, 1600}, {131, 90, 600}, {13'001, 20, 50}}) {
    std::vector<float> a(rows * depth), b(depth * columns);
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = 1.0F / static_cast<float>(1 + i % 97);
    for (std::size_t i = 0; i < b.size(); ++i) b[i] = 1.0F / static_cast<float>(1 + i % 89) - 0.05F;
    const auto product = [&](int most, bool transpose_a, bool transpose_b) {
      const auto matrix = [](std::vector<float>& values, Index height, Index width, bool transposed) {
        return Tensor::matrix(values.data(), DType::f32, transposed ? width : height, transposed ? height : width);
      };
      ScriptedGovernor governor(most);
      const GovernorScope scope(governor);
      std::vector<float> c(rows * columns, std::numeric_limits<float>::quiet_NaN());  // Any that stays is unequal.
      backend->gemm({.a = matrix(a, rows, depth, transpose_a),
                     .transpose_a = transpose_a,
                     .b = matrix(b, depth, columns, transpose_b),
                     .transpose_b = transpose_b,
                     .c = matrix(c, rows, columns, false)},
                    *stream);
      return c;
    };
    for (const auto& [transpose_a, transpose_b] : {std::pair{false, false}, {false, true}, {true, false}}) {
      const std::vector<float> whole = product(kThreads, transpose_a, transpose_b);
      for (int most = 1; most < kThreads; ++most) {
        EXPECT_TRUE(product(most, transpose_a, transpose_b) == whole) << rows << " rows on " << most << " threads";
      }
    }
  }
}

TEST(Teams, ThatBreakUpGiveTheSameBits) {
  for (const Cell cell : test::cells_without_norms()) {
    for (const StackCase& tested : {case_of(cell, 600, 5, 1), case_of(cell, 600, 5, 3)}) {
      const check::Results whole = run_under(whole_teams, tested);
      for (int meeting = 0; meeting < 4; ++meeting) {
        ScriptedGovernor governor(kThreads, meeting * kThreads);
        EXPECT_EQ(check::differing_bits(whole, run_under(governor, tested)), Names{}) << meeting << describe(tested);
        EXPECT_GT(governor.broken_teams, 0) << describe(tested);
      }
    }
  }
}

TEST(Teams, ThatBreakUpInASingleStepGiveItsOutputs) {
  for (const Cell cell : {Cell::tanh, Cell::gru, Cell::lstm}) {
    StackCase tested = case_of(cell, 1200, 1, 1);
    tested.description.projection = 0;
    tested.description.bidirectional = tested.resets = tested.description.training = false;
    tested.description.fp32_weights = true;
    const check::Results alone = run_under(whole_teams, tested, 1);
    EXPECT_EQ(check::differing_bits(alone, run_under(whole_teams, tested)), Names{}) << describe(tested);
    for (int meeting = 0; meeting < 2; ++meeting) {
      ScriptedGovernor governor(kThreads, meeting * kThreads);
      EXPECT_EQ(check::differing_bits(alone, run_under(governor, tested)), Names{}) << meeting << describe(tested);
      EXPECT_GT(governor.broken_teams, 0) << describe(tested);
    }
  }
}

TEST(Teams, ThatBreakUpLeaveLaterRowsToTheFirstMember) {
  // So many threads still take slices of the units where the rows make two blocks.
  constexpr int kMany = 8;
  const StackCase tested = case_of(Cell::tanh, 600, 2, 49);
  const check::Results whole = run_under(whole_teams, tested, kMany);
  for (int meeting = 0; meeting < 4; ++meeting) {
    ScriptedGovernor governor(kMany, meeting * kMany);
    EXPECT_EQ(check::differing_bits(whole, run_under(governor, tested, kMany)), Names{}) << meeting;
    EXPECT_GT(governor.broken_teams, 0);
  }
}

TEST(Teams, BreakUpAtOneMeetingForAllAndForGood) {
  ScriptedGovernor governor(kThreads, 5 * kThreads + 1);
  const GovernorScope scope(governor);
  std::vector<int> meetings(kThreads);
  run_team(kThreads, [&](const Team& team) {
    for (int i = 0; i < 20; ++i) meetings[team.member] += team.meet_or_break_up() ? 1 : 0;
  });
  EXPECT_EQ(meetings, std::vector(kThreads, 6));
}

// A sleeping member is off its core for at least so long. How busy the machine is can only add to that.
TEST(Teams, ReportAMemberThatIsOffItsCore) {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  if (used.tv_nsec % 1'000'000 == 0) GTEST_SKIP() << "this system counts a thread's time in whole ticks";
  for (const int absent : {0, 1}) {
    for (const bool meets : {false, true}) {
      run_team(2, [&](const Team& team) {
        if (team.member == absent) std::this_thread::sleep_for(100ms);
        if (meets) {
          EXPECT_TRUE(team.meet_or_break_up());
        }
      });
      EXPECT_GT(whole_teams.last_pace.stalled, whole_teams.last_pace.worked);
    }
  }
}

}  // namespace
}  // namespace elman::cpu
