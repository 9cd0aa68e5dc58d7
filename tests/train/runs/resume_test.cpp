// Runs that are killed, interrupted, out of room or diverging, and what --resume makes of them.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/random.h"
#include "formats/safetensors.h"
#include "support/device.h"
#include "train/runs/process.h"

namespace elman::test {
namespace {

const std::string kText = "lm --train text --batch 4 --seq-len 6 ";

class Resuming : public RunTest {
 protected:
  Index saved_step(const std::string& name) const {
    return std::stoll(read_safetensors(folder.path(name)).metadata.at("training.step"));
  }

  /// Signals a run at up to `most` random moments and resumes it each time, and gives how many signals struck. It must
  /// end with the model, checkpoint and log of the run that was left alone.
  int disturb(const std::string& options, Index steps, int signal, int most, SeededRandom& random) const {
    const int stopped = signal == SIGKILL ? -SIGKILL : 128 + signal;
    int struck = 0;
    for (;; ++struck) {
      const Index moment = logged_steps("rough") + 1 + random.below(steps / 4);
      Process process(folder, training("rough", options));
      if (struck < most && moment < steps && process.await([&] { return logged_steps("rough") >= moment; })) {
        usleep(random.below(2000));
        process.signal(signal);
      }
      const ProgramRun run = process.finish();
      if (run.status != stopped) {
        // A signal may find the training over, and its handlers gone.
        EXPECT_TRUE(run.status == 0 || run.status == -signal) << run.status << '\n' << run.err;
        break;
      }
      if (signal != SIGKILL) {
        EXPECT_EQ(saved_step("rough"), logged_steps("rough"));
      }
    }
    EXPECT_TRUE(folder.read("rough") == folder.read("calm"));
    EXPECT_TRUE(folder.read("rough.log") == folder.read("calm.log"));
    return struck;
  }

  /// Takes as many runs as so many signals need, and longer ones if they are over too soon.
  void expect_survives(const std::string& task, int signal, int times) const {
    const auto forget = [this](const std::string& name) {
      for (const std::string& file : {name, name + ".log"}) std::filesystem::remove(folder.path(file));
    };
    SeededRandom random(signal);
    for (Index steps = first_length(); times > 0 && !HasFailure(); steps *= 4) {
      ASSERT_LT(steps, 200'000) << "no signal stops it";
      const std::string options = fmt::format("{} --steps {} --resume", task, steps);
      succeed(training("calm", options));
      for (int struck = 1; struck > 0 && times > 0 && !HasFailure(); times -= struck) {
        struck = disturb(options, steps, signal, times, random);
        forget("rough");
      }
      forget("calm");
    }
    EXPECT_EQ(folder.entries(), 4) << "a temporary file was left";
  }

  static int times(int on_cpu) { return full_run() ? 50 : device().info().gpu ? 2 : on_cpu; }
};

/// What needs no second run on a GPU.
class ResumingOnCpu : public Resuming {
  void SetUp() override {
    if (device().info().gpu) GTEST_SKIP() << "nothing here depends on the device";
  }
};

TEST_F(Resuming, ALanguageModelKilledAtRandomMomentsEndsBitIdentical) {
  expect_survives(kText + "--layers 2 --dropout 0.2 --recurrent-dropout 0.2 --accumulate 2 --lr 0.05 --valid valid " +
                      "--validate-every 7 --save-every 2",
                  SIGKILL, times(10));
}

TEST_F(ResumingOnCpu, SoDoesAnSlstmWithItsFourStates) {
  expect_survives(kText + "--cell slstm --heads 2 --layers 2 --accumulate 2 --save-every 2", SIGKILL, times(3));
}

TEST_F(ResumingOnCpu, SoDoShuffledExamples) {
  expect_survives("seq2seq --train pairs.tsv --batch 5 --optimizer sgd --dropout 0.2 --save-every 1", SIGKILL,
                  times(5));
}

TEST_F(ResumingOnCpu, SoDoForecastsWithTheirIntervals) {
  folder.write("text", toy_table(60, 1));
  expect_survives("forecast --train text --horizon 3 --batch 5 --save-every 4", SIGKILL, times(2));
}

TEST_F(ResumingOnCpu, SoDoExamplesOfWhichOneIsFarLonger) {
  folder.write("pairs.tsv", toy_labels(150, 1) + "long\t" + std::string(300, 'z') + "\n");
  expect_survives("classify --train pairs.tsv", SIGTERM, times(3));
}

TEST_F(Resuming, SigintAndSigtermSaveTheLatestStepAndStop) {
  expect_survives("tag --train tags.conll --batch 5 --recurrence output --feedback scheduled", SIGINT, 2);
  expect_survives(kText, SIGTERM, 2);
}

// It was written by the first of these commands. Every later release must go on from it.
TEST_F(ResumingOnCpu, ACheckpointOfFormat1StillResumes) {
  const std::string options = kText + "--hidden 4 --embed 2 --resume --valid valid --lr 0.1 --steps ";
  succeed(training("new", options + "3"));
  std::filesystem::copy_file(ELMAN_KEPT_CHECKPOINT, folder.path("kept"));
  folder.write("kept.log", folder.read("new.log"));
  succeed(training("new", options + "8"));
  EXPECT_TRUE(says(succeed(training("kept", options + "8")), "Resuming kept after step 3"));
  expect_same_course("kept", "new");
}

TEST_F(ResumingOnCpu, ChangesAreNamedAndRefusedIfTheCheckpointCannotServe) {
  const std::string command = training("model", kText + "--steps 4 --resume ");
  EXPECT_TRUE(says(succeed(command), "starting afresh"));
  const std::string model = folder.read("model");
  EXPECT_FALSE(says(succeed(command + "--streams 2 --save-every 3"), "Changed"));
  folder.write("other", toy_text(60, 2));
  for (const auto& [option, named] : {std::pair{"--hidden 8", "--hidden from 16 to 8"},
                                      {"--heads 2", "--heads from 1 to 2"},
                                      {"--layer-norm", "--layer-norm from false to true"},
                                      {"--train other", "the content of --train"},
                                      {"--batch 3", "--batch from 4 to 3"},
                                      {"--optimizer sgd", "--optimizer from adam to sgd"},
                                      {"--min-count 30", "the vocabulary"}}) {
    const ProgramRun run = Process(folder, command + option).finish();
    EXPECT_EQ(run.status, 2);
    EXPECT_TRUE(says(run, named));
  }
  EXPECT_TRUE(folder.read("model") == model);
  EXPECT_EQ(logged_steps("model"), 4);

  std::filesystem::rename(folder.path("text"), folder.path("moved"));
  EXPECT_TRUE(says(succeed(command + "--train moved --steps 6 --lr 0.5 --valid valid"),
                   "checkpoint: --steps from 4 to 6, --lr from 0.008 to 0.5, the content of --valid\n"));
  EXPECT_EQ(json_numbers(folder.read("model.log"), "step"), (std::vector<double>{1, 2, 3, 4, 5, 6}));
}

TEST_F(ResumingOnCpu, HeadsAndLayerNormAreStoredOnlyIfUsedAndCannotBeDropped) {
  succeed(training("plain", kText + "--steps 2 --resume"));
  EXPECT_EQ(folder.read("plain").find("heads"), std::string::npos);
  const std::string command = training("model", kText + "--resume ");
  succeed(command + "--steps 2 --heads 2 --layer-norm");
  EXPECT_TRUE(
      says(Process(folder, command + "--steps 4").finish(), "--heads from 2 to 1, --layer-norm from true to false"));
  EXPECT_TRUE(says(succeed(command + "--steps 4 --heads 2 --layer-norm"), "after step 2"));
}

TEST_F(ResumingOnCpu, NeitherAFinishedModelNorADamagedCheckpointIsReplaced) {
  const std::string command = training("model", kText + "--steps 2 ");
  succeed(command);
  EXPECT_TRUE(says(Process(folder, command + "--resume").finish(), "no checkpoint in it"));
  EXPECT_TRUE(says(succeed(command + "--resume --init model"), "starting afresh"));
  const TensorFile sound = read_safetensors(folder.path("model"));
  const auto refusal_after = [&](const std::function<void(TensorFile&)>& damage) {
    TensorFile file = sound;
    damage(file);
    write_safetensors(folder.path("model"), file);
    ProgramRun run = Process(folder, command + "--resume").finish();
    EXPECT_EQ(run.status, 1);
    EXPECT_TRUE(read_safetensors(folder.path("model")) == file);
    return run;
  };
  EXPECT_TRUE(says(refusal_after([](TensorFile& file) { file.metadata["training.step"] = "-1"; }), "training.step"));
  EXPECT_TRUE(says(refusal_after([](TensorFile& file) { file.metadata["training.format"] = "2"; }), "newer release"));
  EXPECT_TRUE(
      says(refusal_after([](TensorFile& file) { file.tensors["training.first_moments"] = {{1}, {0}}; }), "too short"));
}

TEST_F(Resuming, ThePlanIsTheCheckpointsAndNotANewOne) {
  const std::string command = training("model", kText + "--resume --steps ");
  succeed(command + "1");
  TensorFile file = read_safetensors(folder.path("model"));
  const std::string plan = device().info().gpu ? "plain step: 2 x 2 recomputed" : "auto: 2 x 2 recomputed";
  ASSERT_NE(file.metadata.at("training.run.plan"), plan);
  file.metadata["training.run.plan"] = plan;
  write_safetensors(folder.path("model"), file);
  EXPECT_FALSE(says(succeed(command + "2"), "the plan"));
  EXPECT_EQ(read_safetensors(folder.path("model")).metadata.at("training.run.plan"), plan);
}

TEST_F(ResumingOnCpu, TheReportHasTheWholeCurveAndATimeLimitCountsEarlierRuns) {
  const std::string command = training("model", kText + "--resume --report page.html --steps ");
  succeed(command + "3");
  succeed(command + "5 --time-limit 1000");
  TensorFile file = read_safetensors(folder.path("model"));
  EXPECT_EQ(file.tensors.at("training.run.training_loss").shape, (std::vector<Index>{5, 2}));
  EXPECT_GT(std::stod(file.metadata.at("training.seconds")), 0);
  file.metadata["training.seconds"] = "1000";
  write_safetensors(folder.path("model"), file);
  succeed(command + "9 --time-limit 1000");
  EXPECT_EQ(logged_steps("model"), 5);
}

TEST_F(ResumingOnCpu, AFullDiskKeepsTheLastCheckpointAndSaysSo) {
  const std::string command = training("model", kText + "--resume --save-every 2 --steps ");
  succeed(command + "2");
  const std::string model = folder.read("model");
  const ProgramRun run = Process(folder, command + "6", model.size() / 2).finish();
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(says(run, "Step 4 was not saved, and training goes on: cannot write model"));
  EXPECT_TRUE(run.err.ends_with("free some space or choose another path. model keeps the checkpoint of step 2\n"))
      << run.err;
  EXPECT_TRUE(folder.read("model") == model);
  EXPECT_EQ(folder.entries(), 6);
}

TEST_F(ResumingOnCpu, ARunThatDivergesKeepsItsLastGoodCheckpoint) {
  const std::string command = training("model", kText + "--cell relu --resume --save-every 1 --steps ");
  succeed(command + "3");
  const std::string model = folder.read("model");
  // The weights after step 4 are finite, and useless.
  const ProgramRun run = Process(folder, command + "1000 --lr 1e30").finish();
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(says(run, "diverged") && says(run, "model keeps the checkpoint of step 3"));
  EXPECT_LT(logged_steps("model"), 40);
  EXPECT_TRUE(folder.read("model") == model);
  succeed(command + "8");
  EXPECT_EQ(logged_steps("model"), 8);
}

TEST_F(Resuming, RunningOutOfGpuMemorySaysWhatWasNeededAndWhichFlagLowersIt) {
  if (!device().info().gpu) GTEST_SKIP() << "the CPU's memory is only claimed as it is used";
  folder.write("long", toy_text(470'000, 1));
  const ProgramRun run =
      Process(folder, training("model", "lm --train long --unit byte --batch 7000 --seq-len 1000 --hidden 2048"))
          .finish();
  EXPECT_EQ(run.status, 1);
  for (const char* part : {"out of memory", "GiB for a batch of 7000 x 1000", "raise --accumulate"})
    EXPECT_TRUE(says(run, part));
}

}  // namespace
}  // namespace elman::test
