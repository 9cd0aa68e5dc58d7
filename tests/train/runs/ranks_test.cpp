// Several ranks on this machine, which talk through shared memory.

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "backend/cuda/open.h"
#include "elman/error.h"
#include "support/device.h"
#include "train/runs/process.h"
#include "train/trainer.h"

namespace elman::test {
namespace {

namespace fs = std::filesystem;

const std::string kText = "lm --train text --batch 7 --seq-len 6 --layers 2 --dropout 0.2 --precision fp32 ";

struct Mpi {
  const char* name;
  const char* suffix;     ///< Of its module, and of its mpirun on Debian.
  const char* signature;  ///< In what `mpirun --version` prints.
  const char* options;
  const char* count_variable;
};

void PrintTo(const Mpi& mpi, std::ostream* out) { *out << mpi.suffix; }

constexpr Mpi kOpenMpi{"Open MPI", "openmpi", "Open",
                       "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader "
                       "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1",
                       "OMPI_COMM_WORLD_SIZE"};
constexpr Mpi kMpich{"MPICH", "mpich", "HYDRA", "-genv UCX_TLS self,sm", "PMI_SIZE"};

/// MPI leaks, as LeakSanitizer sees it.
const std::string kEnv = "env LSAN_OPTIONS=detect_leaks=0 ";

bool has_devices(int count) {
  try {
    return !device().info().gpu || open_cuda_backend(count - 1);
  } catch (const Error&) {
    return false;
  }
}

class SeveralRanks : public RunTest, public testing::WithParamInterface<Mpi> {
 protected:
  void SetUp() override {
    const Mpi& mpi = GetParam();
    for (const std::string& program : {std::string("mpirun"), fmt::format("mpirun.{}", mpi.suffix)}) {
      if (prints(program + " --version", mpi.signature)) launcher_ = program;
    }
    if (launcher_.empty()) GTEST_SKIP() << mpi.name << " is not installed";
    if (is_mpich() && prints("mpichversion", "--with-pmix")) {
      GTEST_SKIP() << "this MPICH does not understand its own mpirun, as on Ubuntu 24.04";
    }
    if (!has_devices(2)) GTEST_SKIP() << "it needs two GPUs";
    if (is_brief() && device().info().gpu) GTEST_SKIP() << kLeftToOpenMpi;
  }

  static bool is_mpich() { return GetParam().name == std::string_view(kMpich.name); }
  /// MPICH's ranks spin while they wait, which is slow where cores are few. So only --full repeats every test for it.
  static bool is_brief() { return is_mpich() && !full_run(); }
  static constexpr const char* kLeftToOpenMpi = "without --full, this runs under Open MPI alone";

  std::string mpirun(int ranks) const {
    return fmt::format("{}{} {} -n {} ", kEnv, launcher_, GetParam().options, ranks);
  }

  void expect_to_follow_one_rank(const std::string& task) {
    const std::string options = fmt::format("{} --steps {}", task, device().info().gpu && !full_run() ? 6 : 60);
    const ProgramRun alone = succeed(training("one", options));
    for (int ranks = 2; ranks <= (is_brief() ? 2 : 3) && has_devices(ranks); ++ranks) {
      SCOPED_TRACE(fmt::format("{} ranks", ranks));
      const ProgramRun run =
          succeed(mpirun(ranks) + training("several", options + (ranks == 2 ? " --accumulate 2" : "")));
      EXPECT_TRUE(says(run, fmt::format("rank 0 of {}", ranks)));
      EXPECT_EQ(run.err.find("Trained to"), run.err.rfind("Trained to"));
      EXPECT_EQ(std::ranges::count(run.out, '\n'), std::ranges::count(alone.out, '\n'));
      expect_same_course("several", "one");
    }
  }

  /// The descendants of a process that run elman. MPICH's mpirun starts them through a proxy.
  static std::vector<pid_t> ranks_under(pid_t process) {
    std::error_code ended;
    if (fs::read_symlink(fmt::format("/proc/{}/exe", process), ended).filename() == "elman") return {process};
    std::vector<pid_t> ranks;
    for (const auto& thread : fs::directory_iterator(fmt::format("/proc/{}/task", process), ended)) {
      std::ifstream children(thread.path() / "children");
      for (pid_t child = 0; children >> child;) std::ranges::copy(ranks_under(child), std::back_inserter(ranks));
    }
    return ranks;
  }

  /// Starts two ranks, and signals one of them once they are training.
  ProgramRun signal_a_rank(const std::string& command, int signal) const {
    Process launcher(folder, command);
    if (launcher.await([&] { return logged_steps("model") >= 2; })) {
      if (const std::vector<pid_t> ranks = ranks_under(launcher.id()); ranks.size() == 2) kill(ranks[1], signal);
    }
    return launcher.finish();
  }

 private:
  bool prints(const std::string& command, std::string_view part) const {
    return Process(folder, command).finish().out.find(part) != std::string::npos;
  }

  std::string launcher_;
};

INSTANTIATE_TEST_SUITE_P(, SeveralRanks, testing::Values(kOpenMpi, kMpich), testing::PrintToStringParamName());

TEST_P(SeveralRanks, FollowOneRankOnALanguageModel) { expect_to_follow_one_rank(kText + "--valid valid"); }

TEST_P(SeveralRanks, FollowOneRankOnAnSlstmInHeads) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  if (device().info().gpu && !full_run()) GTEST_SKIP() << "without --full, this runs on the CPU alone";
  expect_to_follow_one_rank(kText + "--cell slstm --heads 2");
}

// An epoch's last batch has two rows, which leaves a rank with none.
TEST_P(SeveralRanks, FollowOneRankOnRaggedSentences) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  expect_to_follow_one_rank("tag --train tags.conll --batch 7 --bidirectional --precision fp32");
}

TEST_P(SeveralRanks, FollowOneRankOnAForecast) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  if (device().info().gpu && !full_run()) GTEST_SKIP() << "without --full, this runs on the CPU alone";
  folder.write("table.csv", toy_table(60, 1));
  expect_to_follow_one_rank("forecast --train table.csv --horizon 3 --batch 7 --precision fp32");
}

TEST_P(SeveralRanks, FollowOneRankOnRaggedPairs) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  if (device().info().gpu && !supports(Precision::bf16)) GTEST_SKIP() << "it has no grid kernel";
  expect_to_follow_one_rank("seq2seq --train pairs.tsv --batch 7 --optimizer sgd" +
                            std::string(device().info().gpu ? " --kernel grid --precision tf32" : ""));
}

TEST_P(SeveralRanks, FollowOneRankWhereAFewRowsAreFarLonger) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  if (device().info().gpu && !full_run()) GTEST_SKIP() << "too slow where the GPU is simulated";
  std::string rows = toy_labels(150, 1);
  for (int row = 0; row < 5; ++row) rows += "long\t" + std::string(300 + row, 'z') + "\n";
  folder.write("labels.tsv", rows);
  expect_to_follow_one_rank("classify --train labels.tsv --optimizer sgd --precision fp32");
}

TEST_P(SeveralRanks, AllStopWhenOneIsToldToAndResumeBitForBit) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  std::string options;
  ProgramRun run;
  for (Index steps = first_length(); !says(run, "Interrupted after step"); steps *= 4) {
    ASSERT_LT(steps, 200'000) << run.err;
    for (const char* name : {"model", "model.log"}) fs::remove(folder.path(name));
    options = fmt::format("{} --resume --steps {}", kText, steps);
    run = signal_a_rank(mpirun(2) + training("model", options), SIGTERM);
  }
  EXPECT_TRUE(says(succeed(mpirun(2) + training("model", options)), "Resuming"));
  succeed(mpirun(2) + training("calm", options));
  EXPECT_TRUE(folder.read("model") == folder.read("calm"));
  EXPECT_EQ(folder.read("model.log"), folder.read("calm.log"));
}

TEST_P(SeveralRanks, EndWithAnErrorWhenOneDies) {
  const ProgramRun run = signal_a_rank(mpirun(2) + training("model", kText + "--steps 1000000000"), SIGKILL);
  EXPECT_GT(run.status, 0);
  EXPECT_NE((run.out + run.err).find("signal 9"), std::string::npos) << run.out << run.err;
}

TEST_P(SeveralRanks, EndWithAnErrorWhenOneFreezes) {
  if (!full_run()) GTEST_SKIP() << "it takes a minute";
  const ProgramRun run = signal_a_rank(mpirun(2) + training("model", kText + "--steps 1000000000"), SIGSTOP);
  EXPECT_GT(run.status, 0);
  EXPECT_TRUE(says(run, "has not answered"));
}

TEST_P(SeveralRanks, TellOfACommonMistakeOnceAndOfDataThatDiffers) {
  if (is_brief()) GTEST_SKIP() << kLeftToOpenMpi;
  if (device().info().gpu) GTEST_SKIP() << "nothing here depends on the device";
  const ProgramRun common = Process(folder, mpirun(3) + training("model", kText + "--batch 2")).finish();
  EXPECT_EQ(common.status, 2);
  EXPECT_TRUE(says(common, "too few rows for 3 parts"));
  EXPECT_EQ(common.err.find("too few rows"), common.err.rfind("too few rows"));

  folder.write("other", toy_text(60, 2));
  const std::string command = training("model", kText + "--steps 5");
  const ProgramRun unlike = Process(folder, mpirun(1) + command + " : -n 1 " + command + " --train other").finish();
  EXPECT_EQ(unlike.status, 2);
  EXPECT_TRUE(says(unlike, "rank 1: it differs from rank 0 in the content of --train"));
}

// The variable alone stands for a launcher that the MPI library does not understand.
TEST_P(SeveralRanks, RefuseToTrainWhenMpiSeesEachAlone) {
  if (device().info().gpu) GTEST_SKIP() << "nothing here depends on the device";
  const std::string start = fmt::format("{}{}=2 ", kEnv, GetParam().count_variable);
  const ProgramRun run = Process(folder, start + training("model", kText + "--steps 2")).finish();
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(says(run, fmt::format("the {} that elman was built with sees only 1", GetParam().name)));
  EXPECT_FALSE(fs::exists(folder.path("model")));
}

TEST_P(SeveralRanks, NeedTheirModuleBesideTheProgram) {
  if (device().info().gpu) GTEST_SKIP() << "nothing here depends on the device";
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  const std::string module = fmt::format("libelman_{}.so", GetParam().suffix);
  fs::create_directory(folder.path("moved"));
  fs::copy_file(programs / "elman", folder.path("moved/elman"));
  const std::string command = mpirun(2) + "moved/" + training("model", kText + "--steps 2");
  const ProgramRun run = Process(folder, "env -u LD_LIBRARY_PATH " + command).finish();
  EXPECT_GT(run.status, 0);
  EXPECT_TRUE(says(run, fmt::format("under the mpirun of {}, install its headers", GetParam().name)));
  EXPECT_FALSE(fs::exists(folder.path("model")));

  fs::copy_file(programs / "../lib" / module, folder.path("moved/" + module));
  EXPECT_TRUE(says(succeed(command), "rank 0 of 2"));
}

// One GPU is enough to load NCCL and to capture its sums.
TEST(Nccl, ALoneRanksSumsChangeNothing) {
  if (!device().info().gpu) GTEST_SKIP() << "it needs a GPU";
  std::unique_ptr<DeviceSums> nccl;
  try {
    nccl = dynamic_cast<RankConnector&>(device()).connect(lone_rank());
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) throw;
    GTEST_SKIP() << error.what();
  }
  const ModelDescription description{.vocabulary = 3, .input = 2, .hidden = 2, .layers = 2, .classes = 3};
  const std::vector<std::int32_t> tokens{0, 2, 1};
  const auto weights_with = [&](DeviceSums* sums) {
    Model model(device(), description, initial_weights(description, 1));
    Trainer trainer(model, {.network = {.largest = {3, 1}}, .sums = sums});
    for (int step = 0; step < 2; ++step) trainer.step(Batch{{{.tokens = tokens, .targets = tokens}}});
    return model.weights();
  };
  EXPECT_EQ(weights_with(nccl.get()), weights_with(nullptr));
}

}  // namespace
}  // namespace elman::test
