#include <cstdlib>
#include <future>

#include "api/plan_support.h"
#include "core/cell_list.h"
#include "support/scratch_folder.h"

namespace elman::test {
namespace {

using check::Arrangement;
using check::LossCase;
using check::StackCase;

Precision fast() { return device().info().default_precision; }

class Plans : public testing::Test {
 protected:
  Held<elman_stack> plan(const StackCase& stack_case) const {
    return create_stack(handle.get(), description_for(stack_case));
  }

  Held<elman_device> handle = open_device();
  void* own_stream = handle_of(stream());
};

TEST_F(Plans, EveryFieldOfAStackReachesTheArithmetic) {
  const Precision tf32 = supports(Precision::tf32) ? Precision::tf32 : Precision::fp32;
  const Precision fp16 = supports(Precision::fp16) ? Precision::fp16 : Precision::fp32;
  const std::vector<StackCase> cases{
      deep_case(),
      {.description = {.cell = Cell::lstm, .precision = tf32, .input = 3, .hidden = 9, .projection = 4, .layers = 2},
       .steps = 3,
       .batch = 2,
       .arrangement = Arrangement::batch_major},
      {.description = {.cell = Cell::lstm, .input = 3, .hidden = 9, .projection = 4, .bias = false}, .steps = 2},
      {.description = {.cell = Cell::gru, .precision = fp16, .input = 4, .hidden = 7, .recurrent_dropout = 0.5F},
       .steps = 5,
       .batch = 4,
       .resets = true,
       .arrangement = Arrangement::strided,
       .sequence_type = DType::f16,
       .weight_type = DType::bf16},
      {.description = {.cell = Cell::relu, .input = 2, .hidden = 5, .max_steps = 9, .max_batch = 6}, .steps = 3},
      {.description = {.cell = Cell::tanh, .input = 2, .hidden = 5, .training = false}, .steps = 3, .batch = 2},
      {.description = {.cell = Cell::gru, .input = 2, .hidden = 5, .max_steps = 2}, .steps = 0, .batch = 2},
      {.description = {.cell = Cell::gru, .input = 2, .hidden = 5, .max_batch = 2}, .steps = 2, .batch = 0}};
  for (const StackCase& stack_case : cases) {
    const auto stack = plan(stack_case);
    StackCall call(stack_case, stack.get(), stream());
    call.queue(stack.get(), stream());
    EXPECT_TRUE(call.right());
  }
}

TEST_F(Plans, EveryCellTakesItsStatesAsLists) {
  for (const Cell cell : named_cells()) {
    StackCase stack_case = deep_case();
    stack_case.description.cell = cell;
    stack_case.description.bias = false;
    stack_case.description.layers = reference::equations_of(cell).switches() ? 1 : 2;
    const auto stack = plan(stack_case);
    StackCall call(stack_case, stack.get(), stream());
    call.pass_states_as_lists();
    call.queue(stack.get(), stream());
    EXPECT_TRUE(call.right());
  }
}

TEST_F(Plans, AListOfStatesMustBeWholeAndAlone) {
  const auto stack = plan(deep_case());
  StackCall call(deep_case(), stack.get(), stream());
  const elman_state pair = call.run.initial;
  call.pass_states_as_lists();
  elman_stack_run run = call.run;
  run.state_count = 3;
  EXPECT_TRUE(refused(elman_stack_forward(stack.get(), &run, own_stream), "state_count is 3, and must be 2"));
  run = call.run;
  run.initial = pair;
  EXPECT_TRUE(refused(elman_stack_forward(stack.get(), &run, own_stream), "both initial and initial_states"));
}

TEST(Cells, EachPublicConstantIsItsCellsPlaceInTheList) {
  const std::vector<std::tuple<std::string_view, Cell, int>> named{
      {"tanh", Cell::tanh, ELMAN_TANH}, {"relu", Cell::relu, ELMAN_RELU},    {"lstm", Cell::lstm, ELMAN_LSTM},
      {"gru", Cell::gru, ELMAN_GRU},    {"leaky", Cell::leaky, ELMAN_LEAKY},
  };
  for (const auto& [name, cell, code] : named) {
    EXPECT_EQ(name_of(cell), name);
    EXPECT_EQ(kCells.at(code - ELMAN_TANH), cell);
  }
}

TEST_F(Plans, TakeGroupsGateInputsLayerNormAndAClip) {
  StackCase stack_case = deep_case();
  StackDescription& description = stack_case.description;
  description.cell = form_of(Cell::lstm, true, true);
  description.groups = 3;
  description.hidden = 57;
  description.gate_inputs = true;
  // A reduced precision could clip other units than the reference does.
  description.precision = Precision::fp32;
  description.cell_clip = 0.5F;
  const auto stack = plan(stack_case);
  StackCall call(stack_case, stack.get(), stream());
  call.queue(stack.get(), stream());
  EXPECT_TRUE(call.right());
}

TEST_F(Plans, ForwardsCanBeOutstandingAndGoBackTwiceOnAnotherPlan) {
  auto stack = plan(deep_case());
  StackCase shorter = deep_case(2);
  shorter.steps = 2;
  StackCall first(deep_case(), stack.get(), stream()), second(shorter, stack.get(), stream());
  second.run.workspace = first.run.workspace;
  for (StackCall* call : {&first, &second}) succeed(elman_stack_forward(stack.get(), &call->run, own_stream));
  stream().synchronize();

  handle = open_device();
  stack = plan(deep_case());
  for (StackCall* call : {&first, &second, &first}) {
    call->run.weights = nullptr;
    call->run.initial = {};
    succeed(elman_stack_backward(stack.get(), &call->run, &call->gradients, own_stream));
    EXPECT_TRUE(call->right());
  }
}

TEST_F(Plans, WideLengthsAreClampedAndFlagged) {
  StackCase whole = deep_case();
  whole.ragged = false;
  const auto stack = plan(whole);
  StackCall call(whole, stack.get(), stream());
  const DeviceArray<std::int64_t> lengths(device(), std::vector<std::int64_t>{4, std::int64_t{1} << 32, 4}, stream());
  const DeviceArray<std::uint32_t> status(device(), std::vector<std::uint32_t>{0}, stream());
  call.run.wide_lengths = lengths.data();
  call.run.status = status.data();
  call.queue(stack.get(), stream());
  EXPECT_TRUE(call.right());
  EXPECT_EQ(status.download(stream()).front(), ELMAN_BAD_LENGTH);
}

TEST_F(Plans, UnchangedWeightsAreNotReadAgain) {
  const StackCase step{.description = {.cell = Cell::gru, .input = 3, .hidden = 5, .training = false}};
  StackCase another = step;
  another.seed = 2;
  const auto stack = plan(step);
  StackCall call(step, stack.get(), stream()), decoy(another, stack.get(), stream());
  call.queue(stack.get(), stream());
  call.run.weights = decoy.run.weights;
  call.run.weights_unchanged = 1;
  call.queue(stack.get(), stream());
  EXPECT_TRUE(call.right());
  call.run.weights_unchanged = 0;
  call.queue(stack.get(), stream());
  EXPECT_FALSE(call.right());
}

TEST_F(Plans, AFirstRunStagesItsWeightsDespiteThePromise) {
  const auto stack = plan(deep_case());
  StackCall call(deep_case(), stack.get(), stream());
  call.run.weights_unchanged = 1;
  call.queue(stack.get(), stream());
  EXPECT_TRUE(call.right());
}

TEST_F(Plans, ATunedOneIsRightAndSaysWhatWasTimed) {
  const ScratchFolder cache;
  setenv("XDG_CACHE_HOME", cache.path("cache").c_str(), 1);
  const StackCase tuned{
      .description = {.cell = Cell::gru, .precision = fast(), .input = 9, .hidden = 20}, .steps = 3, .batch = 2};
  elman_stack_description description = description_for(tuned);
  description.kernel = ELMAN_KERNEL_TUNE;
  for (const std::string_view told : {"tuning: timed", "as timed before"}) {
    const auto stack = create_stack(handle.get(), description);
    const std::string_view account = elman_stack_describe(stack.get());
    EXPECT_EQ(account.find(told) != std::string_view::npos, device().info().gpu) << account;
    StackCall call(tuned, stack.get(), stream());
    call.queue(stack.get(), stream());
    EXPECT_TRUE(call.right());
  }
}

TEST_F(Plans, OneOutlivesItsDeviceHandle) {
  const auto stack = plan(deep_case());
  handle.reset();
  StackCall call(deep_case(), stack.get(), stream());
  call.queue(stack.get(), stream());
  EXPECT_TRUE(call.right());
}

TEST_F(Plans, AllCanBeMadeDuringTheApplicationsCaptureAndEachReplayDrawsNewMasks) {
  StackCall call(deep_case(), plan(deep_case()).get(), stream());
  const auto other = device().create_stream(Priority::normal);
  stream().synchronize();
  Held<elman_device> fresh(nullptr, elman_device_destroy);
  const auto replay = other->capture([&](Stream& captured) {
    fresh = open_device();
    call.queue(create_stack(fresh.get(), description_for(deep_case())).get(), captured);
  });
  replay->launch(stream());
  EXPECT_TRUE(call.right());
  const check::Results before = call.results();
  replay->launch(stream());
  EXPECT_NE(call.results().at("y").values, before.at("y").values);
}

TEST_F(Plans, ThreadsRunOnTheirOwnStreamsAndKeepTheirOwnErrors) {
  const auto work = [](int thread) {
    const auto own = open_device();
    const auto queue = device().create_stream(Priority::normal);
    const auto stack = create_stack(own.get(), description_for(deep_case()));
    EXPECT_STREQ(elman_last_error(), "");
    EXPECT_TRUE(refused(elman_stack_forward(stack.get(), nullptr, nullptr), "the run is a null pointer"));
    for (int round = 0; round < (full_run() ? 20 : 2); ++round) {
      StackCall call(deep_case(100 * thread + round), stack.get(), *queue);
      call.queue(stack.get(), *queue);
      EXPECT_TRUE(call.right());
      const LossCase loss{.shape = {.precision = fast(), .width = 8, .classes = 300}, .rows = 9 + thread};
      EXPECT_TRUE(loss_is_right(own.get(), loss, make_data(loss), *queue));
    }
  };
  std::vector<std::future<void>> threads(3);
  for (int thread = 0; thread < 3; ++thread) threads[thread] = std::async(std::launch::async, work, thread);
  for (std::future<void>& thread : threads) thread.get();
}

TEST_F(Plans, ThreadsThatShareOneTakeTurns) {
  const auto stack = plan(deep_case());
  StackCall first(deep_case(1), stack.get(), stream()), second(deep_case(2), stack.get(), stream());
  const auto both_passes = [&](StackCall* call) {
    succeed(elman_stack_forward(stack.get(), &call->run, own_stream));
    succeed(elman_stack_backward(stack.get(), &call->run, &call->gradients, own_stream));
  };
  auto other = std::async(std::launch::async, both_passes, &second);
  both_passes(&first);
  other.get();
  EXPECT_TRUE(first.right());
  EXPECT_TRUE(second.right());
}

TEST_F(Plans, AStackRefusesABadRunAndServesTheNext) {
  const auto stack = plan(deep_case());
  StackCall call(deep_case(), stack.get(), stream());
  const auto with = [&](void (*change)(elman_stack_run&)) {
    elman_stack_run run = call.run;
    change(run);
    return elman_stack_forward(stack.get(), &run, own_stream);
  };
  EXPECT_TRUE(refused(with([](auto& run) { --run.workspace_bytes; }), "workspace_bytes is"));
  EXPECT_TRUE(refused(with([](auto& run) { --run.saved_bytes; }), "saved_bytes is"));
  EXPECT_TRUE(refused(with([](auto& run) { run.workspace = nullptr; }), "workspace is a null"));
  EXPECT_TRUE(refused(with([](auto& run) { run.workspace = static_cast<char*>(run.workspace) + 8; }), "aligned"));
  EXPECT_TRUE(refused(with([](auto& run) { run.weight_count = 4; }), "has 4 tensors, and must have 16"));
  EXPECT_TRUE(refused(with([](auto& run) { run.weights = nullptr; }), "weights is a null"));
  EXPECT_TRUE(refused(with([](auto& run) { run.x.steps = 5; }), "5 steps"));
  EXPECT_TRUE(refused(with([](auto& run) { run.x.data = nullptr; }), "x is a null"));
  EXPECT_TRUE(refused(with([](auto& run) { run.x.type = ELMAN_TF32; }), "x has type 2"));
  EXPECT_TRUE(refused(with([](auto& run) { run.x.row_stride = -5; }), "negative"));
  EXPECT_TRUE(refused(with([](auto& run) { run.x.step_stride = INT64_MAX; }), "more than any memory"));
  EXPECT_TRUE(refused(with([](auto& run) { run.x.data = static_cast<char*>(run.x.data) + 1; }), "not aligned"));
  EXPECT_TRUE(refused(with([](auto& run) { run.y.step_stride = run.y.row_stride; }), "rows overlap"));
  EXPECT_TRUE(refused(with([](auto& run) { run.initial.h.rows = 1; }), "initial.h is [4, 1, 12]"));
  if (device().info().gpu) {
    EXPECT_TRUE(refused(with([](auto& run) { run.x.data = &run; }), "x is not in the memory of"));
  } else {
    EXPECT_TRUE(refused(elman_stack_forward(stack.get(), &call.run, &call), "no streams"));
  }
  call.queue(stack.get(), stream());
  EXPECT_TRUE(call.right());
}

TEST_F(Plans, AStackRefusesABadDescription) {
  const auto with = [&](void (*change)(elman_stack_description&)) {
    elman_stack_description description = description_for(deep_case());
    change(description);
    auto* stack = reinterpret_cast<elman_stack*>(&description);
    const elman_status status = elman_stack_create(handle.get(), &description, &stack);
    EXPECT_EQ(stack, nullptr);
    return status;
  };
  EXPECT_TRUE(refused(with([](auto& asked) { asked.cell = 0; }), "the cell is 0"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.cell = ELMAN_SLSTM + 1; }), "the cell is"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.groups = -2; }), "groups is -2"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.cell_clip = -1; }), "cell_clip is -1"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.cell_clip = std::nan(""); }), "cell_clip is nan"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.cell = ELMAN_TANH, asked.layer_norm = 1; }), "no layer norm"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.precision = 5; }), "the precision is 5"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.kernel = 9; }), "the kernel is 9"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.layers = -1; }), "layers is -1"));
  EXPECT_TRUE(refused(with([](auto& asked) { asked.memory_budget = 1; }), "", ELMAN_OUT_OF_MEMORY));
  EXPECT_EQ(std::string_view(elman_last_error()).find("--"), std::string_view::npos) << elman_last_error();
  if (!device().info().gpu) {
    EXPECT_TRUE(refused(with([](auto& asked) { asked.precision = ELMAN_BF16; }), "fp32 only", ELMAN_UNSUPPORTED));
  }
}

TEST_F(Plans, AForcedKernelIsTheOneDescribed) {
  if (device().info().arch < 80) GTEST_SKIP() << "the device has one kind of kernel";
  for (const auto& [kernel, name] : {std::pair{ELMAN_KERNEL_BLOCK, "block"}, {ELMAN_KERNEL_STEP, "step"}}) {
    elman_stack_description description = description_for(deep_case());
    description.kernel = kernel;
    const std::string text = elman_stack_describe(create_stack(handle.get(), description).get());
    EXPECT_LT(text.find(name), text.find('\n')) << text;
  }
}

TEST_F(Plans, StructsOfOtherVersionsAreRead) {
  struct Newer {
    elman_stack_description known;
    std::int64_t added;
  } newer{description_for(deep_case()), 0};
  const std::size_t saved = elman_stack_saved_bytes(plan(deep_case()).get());
  newer.known.size = sizeof(newer);
  EXPECT_EQ(elman_stack_saved_bytes(create_stack(handle.get(), newer.known).get()), saved);

  elman_stack* stack = nullptr;
  newer.added = 1;
  EXPECT_TRUE(refused(elman_stack_create(handle.get(), &newer.known, &stack), "newer elman", ELMAN_UNSUPPORTED));
  newer.known.size = 0;
  EXPECT_TRUE(refused(elman_stack_create(handle.get(), &newer.known, &stack), "sizeof"));

  newer.known.size = offsetof(elman_stack_description, memory_budget);
  newer.known.memory_budget = 1;
  EXPECT_EQ(elman_stack_saved_bytes(create_stack(handle.get(), newer.known).get()), saved);
}

TEST_F(Plans, EveryFieldOfALossReachesTheArithmetic) {
  const std::vector<LossCase> cases{
      {.shape = {.precision = fast(), .width = 20, .classes = 11}, .rows = 40, .ignored_share = 0.3},
      {.shape = {.precision = fast(), .rows = 64, .width = 7, .classes = 300},
       .rows = 9,
       .row_weights = true,
       .smoothing = 0.1F,
       .reduction = Reduction::sum,
       .gradient_scale = 4,
       .strided = true},
      {.shape = {.width = 3, .classes = 4}, .bias = false},
      {.shape = {.width = 3, .classes = 4}, .rows = 5, .gradients = check::kNoLossGradients},
      {.shape = {.width = 3, .classes = 4}, .rows = 5, .gradients = {.hidden = false}},
      {.shape = {.width = 3, .classes = 4}, .rows = 5, .gradients = {.weight = false, .bias = false}},
      {.shape = {.precision = fast(), .rows = 2, .width = 3, .classes = 4}, .rows = 0},
      {.shape = {.width = 3, .classes = 4}, .rows = 0}};
  for (const LossCase& loss : cases) EXPECT_TRUE(loss_is_right(handle.get(), loss, make_data(loss), stream()));

  const LossCase small{.shape = {.width = 3, .classes = 4}, .rows = 4};
  reference::LossInput data = make_data(small);
  data.targets = {0, 2, 7, 1};
  EXPECT_TRUE(loss_is_right(handle.get(), small, data, stream()));
  data.ignored_target = 0;
  EXPECT_TRUE(loss_is_right(handle.get(), small, data, stream()));
}

TEST_F(Plans, ALossRefusesABadRunAndServesTheNext) {
  const LossCase small{.shape = {.width = 3, .classes = 4}, .rows = 4};
  EXPECT_TRUE(loss_is_right(handle.get(), small, make_data(small), stream(), [&](elman_loss* loss, auto& good) {
    const auto with = [&](void (*change)(elman_loss_run&)) {
      elman_loss_run run = good;
      change(run);
      return elman_loss_compute(loss, &run, own_stream);
    };
    EXPECT_TRUE(refused(with([](auto& run) { run.hidden.rows = 5; }), "at most 4"));
    EXPECT_TRUE(refused(with([](auto& run) { run.hidden.type = ELMAN_FP16; }), "hidden is"));
    EXPECT_TRUE(refused(with([](auto& run) { run.hidden.row_stride = 0; }), "overlap"));
    EXPECT_TRUE(refused(with([](auto& run) { run.hidden = elman_batch_first(run.hidden.data, ELMAN_FP32, 2, 2, 3); }),
                        "evenly spaced"));
    EXPECT_TRUE(refused(with([](auto& run) { run.weight.rows = 3; }), "weight is [3, 3], and must be [4, 3]"));
    EXPECT_TRUE(refused(with([](auto& run) { run.targets = nullptr; }), "targets"));
    EXPECT_TRUE(refused(with([](auto& run) { run.totals = nullptr; }), "totals"));
    EXPECT_TRUE(refused(with([](auto& run) { run.d_weight.rows = 3; }), "d_weight is [3, 3]"));
    EXPECT_TRUE(refused(with([](auto& run) { run.bias = nullptr; }), "d_bias is given"));
    EXPECT_TRUE(refused(with([](auto& run) { run.d_hidden = run.hidden; }), "hidden itself"));
    EXPECT_TRUE(refused(with([](auto& run) { run.label_smoothing = 2; }), "label_smoothing"));
    EXPECT_TRUE(refused(with([](auto& run) { run.workspace_bytes = 0; }), "workspace_bytes"));
    if (device().info().gpu) {
      EXPECT_TRUE(refused(with([](auto& run) { run.targets = &run.ignore_index; }), "targets is not in the memory"));
    }
    good.hidden = elman_dense(good.hidden.data, ELMAN_FP32, 2, 2, 3);
    succeed(elman_loss_compute(loss, &good, own_stream));
  }));
}

TEST(Devices, ABadNameOrNumberIsRefused) {
  elman_device* handle = nullptr;
  for (const char* name : {"gpu", "", "cuda:", "cuda:-1", "cuda:99999999999"}) {
    EXPECT_TRUE(refused(elman_device_open(name, 0, &handle), "is no device")) << name;
  }
  EXPECT_TRUE(refused(elman_device_open(nullptr, 0, &handle), "null pointer"));
  EXPECT_TRUE(refused(elman_device_open("cpu", 0, nullptr), "null pointer"));
  EXPECT_TRUE(refused(elman_device_open("cpu", -1, &handle), "-1 threads"));
  EXPECT_TRUE(refused(elman_device_open("cuda:99", 0, &handle), "", ELMAN_UNSUPPORTED));
}

// A struct's fields stay where they are for ever, and new ones follow them.
static_assert(sizeof(elman_tensor) == 56 && sizeof(elman_state) == 112 && sizeof(elman_text) == 16);
static_assert(offsetof(elman_stack_description, memory_budget) == 88 &&
              offsetof(elman_loss_description, classes) == 32);
static_assert(offsetof(elman_stack_run, weights_unchanged) == 432);
static_assert(offsetof(elman_stack_gradients, d_weight_count) == 352);
static_assert(offsetof(elman_loss_run, workspace_bytes) == 328);
static_assert(offsetof(elman_model_info, classes) == 32 && offsetof(elman_example, value) == 64);
static_assert(offsetof(elman_decoding, max_length) == 16 && offsetof(elman_generation, seed) == 48);
static_assert(offsetof(elman_batch, target_steps) == 56 && offsetof(elman_training, context) == 136);

}  // namespace
}  // namespace elman::test
