#include "support/program_fixture.h"

namespace elman::test {
namespace {

class PlanCommand : public ProgramTest {
 protected:
  ProgramRun plan(const std::string& words) const { return succeed("plan --device auto " + words); }
};

TEST_F(PlanCommand, TellsKernelsReasonsMemoryAndStreamsForANamedGpu) {
  const std::string text = plan("--gpu a100 --cell gru --hidden 512 --layers 3 --batch 16 --seq-len 256").out;
  for (const char* part : {"NVIDIA A100", "gru in bf16, I=64 H=512 L=3, T=256 B=16", "layer 0 on grid",
                           "layers 1 to 2 on grid", "cluster: no, clusters need sm_90", "plain step: estimated",
                           "saved for backward: ", "(high priority)", "BACKWARD l2> s0 k0"}) {
    EXPECT_TRUE(has(text, part)) << part << '\n' << text;
  }
}

TEST_F(PlanCommand, InferenceHasNoBackwardPass) {
  const std::string text = plan("--gpu t4 --inference").out;
  EXPECT_TRUE(has(text, "saved for backward: 0 B"));
  EXPECT_FALSE(has(text, "BACKWARD"));
}

TEST_F(PlanCommand, BudgetBringsCheckpoints) {
  EXPECT_TRUE(has(plan("--gpu h100 --seq-len 4000 --memory 100M").out, "FORWARD again"));
  expect_refusal("plan --device auto --gpu h100 --seq-len 4000 --memory 1M", 1, {"need at least", "--memory"});
}

TEST_F(PlanCommand, WritesOneGraphForGraphviz) {
  const std::string text = plan("--gpu h100 --layers 2 --format dot").out;
  EXPECT_TRUE(text.starts_with("digraph plan {"));
  EXPECT_EQ(std::ranges::count(text, '{'), std::ranges::count(text, '}'));
  EXPECT_TRUE(has(text, "subgraph cluster_rnn_backward") && has(text, "[style=dashed]"));
}

TEST_F(PlanCommand, TakesBothStacksOfASavedModel) {
  folder.write("pairs.tsv", toy_pairs(40, 1));
  train("seq2seq --train @pairs.tsv --cell gru --bidirectional --steps 1");
  const std::string text = plan("@model --gpu h100").out;
  EXPECT_TRUE(has(text, "encoder.rnn: gru in bf16, I=8 H=24 L=1 in both directions")) << text;
  EXPECT_TRUE(has(text, "decoder.rnn: gru in bf16, I=56 H=24 L=1,")) << text;
}

TEST_F(PlanCommand, TakesHeadsAndLayerNormFromFlagsOrAModel) {
  EXPECT_TRUE(
      has(plan("--gpu h100 --cell slstm --hidden 768 --heads 12").out, "slstm in bf16, I=64 H=768 in 12 groups"));
  EXPECT_TRUE(has(plan("--gpu h100 --cell gru --layer-norm").out, "norm_gru in bf16"));
  EXPECT_TRUE(has(plan(ELMAN_KEPT_MODELS "/format-4/lm-slstm.safetensors --gpu h100").out, "H=6 in 2 groups"));
  expect_refusal("plan --heads 3", 2, {"3 heads", "--hidden a multiple of --heads"});
  expect_refusal("plan --cell slstm --layer-norm", 2, {"--cell lstm or gru", "drop --layer-norm"});
}

TEST_F(PlanCommand, RefusesWhatCannotBePlanned) {
  expect_refusal("plan --device auto --gpu h300", 2, {"h300", "rtx4090"});
  expect_refusal("plan --device cpu --gpu h100", 2, {"--gpu", "--device"});
  expect_refusal("plan --device auto --gpu h100 --tune", 2, {"--tune"});
  expect_refusal("plan --device auto --gpu h100 --hidden 1000 --kernel block", 1, {"block", "--kernel auto"});
  expect_refusal("plan @absent", 1, {"absent"});
}

}  // namespace
}  // namespace elman::test
