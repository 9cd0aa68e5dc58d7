#include "engine/fixed_weights.h"

#include "base/message.h"

namespace elman {

void require_int8(Backend& backend) {
  if (dynamic_cast<FixedStackMaker*>(&backend)) return;
  fail(Error::Kind::unsupported, message("int8 runs on the CPU only, not on {}", backend.info().description)
                                     .remedy("use {}", Setting{"device", {"cpu"}})
                                     .remedy("choose another {}", Setting{"precision"}));
}

std::unique_ptr<FixedStack> fix_weights(Backend& backend, const StackDescription& description,
                                        std::span<const SublayerWeights> weights, bool int8) {
  require_int8(backend);
  if (description.groups > 1 || description.gate_inputs) {
    fail(Error::Kind::unsupported, "weights cannot be laid out ahead for groups or gate inputs");
  }
  FixedStackDescription fixed{.cell = description.cell,
                              .directions = description.directions(),
                              .max_steps = description.max_steps,
                              .max_rows = description.max_batch,
                              .int8 = int8};
  for (const SublayerWeights& each : weights) {
    fixed.sublayers.push_back(
        {each.weight_ih, each.weight_hh, each.weight_hr, {each.bias_ih, each.bias_hh, each.unit_parameters}});
  }
  return dynamic_cast<FixedStackMaker&>(backend).make_fixed_stack(fixed);
}

}  // namespace elman
