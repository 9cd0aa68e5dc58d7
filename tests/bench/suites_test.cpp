#include "suites.h"

#include <gtest/gtest.h>

#include <set>

#include "backend/cpu/open.h"
#include "measure.h"
#include "stack_workload.h"

namespace elman::bench {
namespace {

TEST(StackShape, IsReadFromItsName) {
  const std::string name = "gru H=128 B=100 T=50 I=10 L=2 bi ragged resets";
  const StackShape shape = StackShape::named(name);
  EXPECT_EQ(std::tuple(shape.cell, shape.hidden, shape.batch, shape.steps, shape.input, shape.layers),
            std::tuple(Cell::gru, 128, 100, 50, 10, 2));
  EXPECT_TRUE(shape.bidirectional && shape.ragged && shape.resets);
  for (const char* bad :
       {"", "gru", "cell H=1 B=1 T=1", "gru H=1 B=0 T=1", "gru H=1x B=1 T=1", "gru H=1 B=1 T=1 both"}) {
    EXPECT_THROW(StackShape::named(bad), Error) << bad;
  }
}

TEST(Suites, WorkloadsKeepTheirOwnTypesAndPasses) {
  const std::vector<Job> jobs = suite_jobs("workloads", true, {});
  ASSERT_EQ(jobs.size(), 18);
  EXPECT_EQ(jobs[3].shape, "polisher: gru H=128 B=100 T=10000 I=10 L=2 bi");
  EXPECT_EQ(jobs[3].pass, "infer");
  EXPECT_EQ(suite_jobs("workloads", true, {.precisions = {Precision::tf32}}).size(), 13);
  EXPECT_EQ(suite_jobs("workloads", true, {.passes = {"infer"}}).size(), 5);
}

TEST(Suites, HeadsAreFlashRnnsShapesInTraining) {
  const std::vector<Job> jobs = suite_jobs("heads", true, {.precisions = {Precision::bf16}});
  ASSERT_EQ(jobs.size(), 6);
  EXPECT_EQ(jobs[3].shape, "slstm H=768 B=16 T=1024 N=12 alone");
  EXPECT_EQ(jobs[3].flops, 6.0 * 12 * (4 * 64 * 64) * 16 * 1024);
  EXPECT_EQ(StackShape::named(jobs[3].shape).description(Precision::bf16, true).input, 4 * 768);
}

TEST(Suites, TheQuickOnesHaveTf32) {
  std::set<std::string> names;
  for (const std::string& suite : quick_suites(true)) {
    for (const Job& job : suite_jobs(suite, true, {})) names.insert(job.suite);
  }
  for (const char* name : {"workloads", "latency", "latency-tf32", "large-tf32", "ragged-tf32", "loss-tf32"}) {
    EXPECT_TRUE(names.contains(name)) << name;
  }
}

TEST(Suites, EveryRowHasANameOfItsOwnAndARehearsalsAreTiny) {
  for (const bool rehearsal : {false, true}) {
    for (const std::string& suite : suite_names()) {
      std::set<std::string> rows;
      for (const Job& job : suite_jobs(suite, true, {.rehearsal = rehearsal})) {
        EXPECT_TRUE(rows.insert(job.suite + job.shape + job.pass).second) << job.suite << ' ' << job.shape;
        EXPECT_TRUE(!rehearsal || job.flops < 1e7) << job.suite << ' ' << job.shape;
      }
      EXPECT_FALSE(rows.empty()) << suite;
    }
  }
}

/// A whole pass of training, with or without the lengths and the resets.
check::Results trained(StackProblem& problem, const std::int32_t* lengths, const std::uint8_t* resets) {
  Device& device = problem.device();
  const StackTensors& tensors = problem.tensors(DType::f32);
  Stack stack(device.backend(), problem.shape().description(Precision::fp32, true));
  const Memory workspace = device.backend().allocate(stack.workspace_bytes());
  const Memory saved = device.backend().allocate(stack.saved_bytes());
  const StackRun run{
      .x = tensors.x, .lengths = lengths, .resets = resets, .workspace = workspace.get(), .saved = saved.get()};
  stack.forward(run, {.weights = tensors.weights, .initial = tensors.initial, .y = tensors.y, .final = tensors.final},
                device.stream());
  stack.backward(
      run, {.d_y = tensors.d_y, .d_x = tensors.d_x, .d_initial = tensors.d_initial, .d_weights = tensors.d_weights},
      device.stream());
  return problem.answer(tensors);
}

std::set<std::string> changed_by_running_the_padding(const std::string& shape) {
  Device device(open_cpu_backend(1), false);
  StackProblem problem(device, StackShape::named(shape), true, 5);
  const check::Results wanted = trained(problem, problem.device_lengths(), nullptr);
  std::set<std::string> names;
  for (const check::Deviation& each :
       check::compare(trained(problem, problem.device_full_lengths(), nullptr), wanted).deviations) {
    if (!(each.error < 1e-5)) names.insert(each.name);
  }
  return names;
}

// This is what makes cuDNN on the padded batch a fair rival, and only in one direction.
TEST(StackProblem, RunningThePaddingChangesOnlyTheFinalStatesOfOneDirection) {
  EXPECT_EQ(changed_by_running_the_padding("lstm H=8 B=5 T=9 L=2 ragged"), (std::set<std::string>{"c_n", "h_n"}));
  EXPECT_TRUE(changed_by_running_the_padding("lstm H=8 B=5 T=9 bi ragged").contains("y"));
}

TEST(StackProblem, ResetsReachElmanAndTheReference) {
  Device device(open_cpu_backend(1), false);
  const StackShape shape = StackShape::named("lstm H=8 B=5 T=9 resets");
  StackProblem problem(device, shape, true, 5);
  const check::Results without = trained(problem, nullptr, nullptr);
  EXPECT_FALSE(check::compare(trained(problem, nullptr, problem.device_resets()), without).within(1e-2));
  const Settings settings{.milliseconds = 0.001};
  EXPECT_GT(measure(device, stack_job("suite", {shape, true, {Precision::fp32}}, settings), settings).ratio(), 0);
}

}  // namespace
}  // namespace elman::bench
