// One run of `elman train`, from the files to the model.

#include <fmt/core.h>

#include <ostream>

#include "cli/output.h"
#include "cli/progress.h"
#include "cli/training_report.h"
#include "io/atomic_file.h"

namespace elman::cli {
namespace {

void tell_outcome(const FitResult& result, const TrainArguments& arguments, const std::string& path,
                  const Console& console) {
  if (result.skipped > 0)
    console.note(fmt::format("Skipped {} of {} steps, whose gradient was not finite", result.skipped, result.steps));
  if (result.stopped_early)
    console.note(fmt::format("Stopped early: no new best in {} validations", arguments.fit.patience));
  console.note(fmt::format(
      "Trained to step {} in {}, with a recent loss of {:.4f}; wrote {}{}", result.steps, clock_time(result.seconds),
      result.loss, path,
      result.kept_step == result.steps ? "" : fmt::format(", the best model, of step {}", result.kept_step)));
}

}  // namespace

void run_training(const TrainArguments& arguments, const Console& console) {
  check_arguments(arguments);
  const std::string out = output_path(arguments);
  for (const std::string& path : {out, arguments.log, arguments.report}) {
    if (!path.empty()) check_writable(path);
  }
  const Device device = open_device(arguments.device);
  TrainingPlan plan(arguments, device.backend->info(), console);
  Model model(*device.backend, plan.model.description, plan.model.weights);
  const NetworkOptions& network = plan.trainer.network;
  const InferenceOptions inference{.precision = network.precision,
                                   .stack = {.kernel = network.stack.kernel, .streams = network.stack.streams}};
  const Evaluator evaluator(model, plan.model.encoding, inference);

  Report report;
  FitResult result;
  std::optional<StepLog> log;
  {
    Trainer trainer(model, plan.trainer);
    log.emplace(arguments.log);
    report.settings = describe_run(plan, arguments, device, trainer.layers());
    for (const Report::Fact& fact : report.settings) console.note(fmt::format("{:<10}{}", fact.name + ':', fact.value));

    Progress progress(console, plan.steps);
    FitOptions options = arguments.fit;
    options.steps = plan.steps;
    if (const std::optional<Dataset>& valid = plan.valid)
      options.validate = [&evaluator, &data = *valid] { return evaluator.validate(data); };
    options.observe = [&](const StepRecord& record) {
      progress.observe(record);
      log->observe(record);
      if (!arguments.report.empty()) add_to_curves(record, report);
    };
    result = fit(trainer, *plan.source, options);
  }

  plan.model.weights = model.weights();
  save_model(out, plan.model);
  tell_outcome(result, arguments, out, console);
  std::optional<Evaluation> validation;
  if (plan.valid) {
    validation = evaluator.evaluate(*plan.valid);
    console.out << evaluation_as_text({.metrics = validation->metrics});
  }
  if (!arguments.report.empty()) {
    add_results(plan, model, inference, result, validation ? &*validation : nullptr, report);
    write_atomically(arguments.report, render_html(report));
  }
  log->close();
}

}  // namespace elman::cli
