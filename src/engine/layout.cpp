#include "engine/layout.h"

#include <fmt/core.h>

#include "core/arena.h"
#include "engine/folded_run.h"
#include "engine/staging.h"

namespace elman {
namespace {

/// A ring of so many chunks lets a producer run a chunk ahead of the recurrence while a consumer runs one behind.
constexpr int kPipelineSlots = 3;
/// The rings of the tape are shorter: they are large, and only their writer and their readers overlap.
constexpr int kTapeSlots = 2;

char arrow(Site site) { return site.direction == 0 ? '>' : '<'; }
std::string of_sublayer(std::string_view what, Site site) {
  return fmt::format("{} l{}{}", what, site.layer, arrow(site));
}
std::string of_shard(std::string_view what, Site site) {
  return fmt::format("{} s{}", of_sublayer(what, site), site.shard);
}
std::string of_both_directions(std::string_view what, Site site) {
  return fmt::format("{} l{} s{}", what, site.layer, site.shard);
}

Slab bytes(std::string name, Region region, Index count) {
  return {.name = std::move(name), .region = region, .width = ceil_div(count, size_of(DType::f32))};
}

Slab in_parts(Slab slab, int parts) {
  slab.parts = parts;
  return slab;
}

}  // namespace

std::string name_of(Site site) { return fmt::format("l{}{} s{} k{}", site.layer, arrow(site), site.shard, site.chunk); }

Layout::Layout(const StackDescription& description, const Partition& partition, std::vector<LayerPlan> layers,
               std::vector<std::optional<Folding>> foldings)
    : description_(description),
      partition_(partition),
      layers_(std::move(layers)),
      foldings_(std::move(foldings)),
      storage_(storage_type(description.precision)) {}

const Folding* Layout::folding(Site site) const {
  if (!folds()) return nullptr;
  const std::optional<Folding>& found = foldings_[site.layer];
  return found ? &*found : nullptr;
}

void Layout::add_reason(const std::string& reason) {
  for (LayerPlan& layer : layers_) layer.reasons.push_back(reason);
}

bool Layout::copies_input(int layer) const {
  // With checkpoints and a turn, the copy is what is kept: no chunk of it can be made again on its own.
  return layer == 0 || description_.dropout > 0 || (partition_.checkpointed && description_.turns_before(layer)) ||
         (description_.precision == Precision::tf32 && layers_[layer].fuses_input);
}

bool Layout::keeps_output(Site site) const {
  return keeps_everything() && (plan(site).backward_reads_y || (!is_top(site) && !copies_input(site.layer + 1)));
}

bool Layout::recurrence_copies_weights(Site site) const {
  const LayerShape& shape = plan(site).shape;
  const CellDescription& cell = description_of(shape.cell);
  const Index bytes = cell.gates * shape.hidden * (shape.input + shape.output) * size_of(storage_);
  // Backward would need the staged biases as well, to run chunks again or to read unit parameters.
  return description_.saves_weights() && keeps_everything() && partition_.is_whole() && cell.unit_parameters == 0 &&
         bytes <= plan(site).most_copied_bytes;
}

Slab Layout::ring(std::string name, Index width, int slots) const {
  // A CPU runs one task at a time, so nothing could run ahead, and further slots would only crowd its cache.
  if (layers_.front().kernel == Kernel::automatic) slots = 1;
  const bool whole_is_smaller = partition_.is_compact() && partition_.positions <= slots * partition_.slot_positions();
  return {std::move(name),
          Region::workspace,
          storage_,
          width,
          true,
          whole_is_smaller ? partition_.chunks : lesser(slots, partition_.chunks)};
}

Slab Layout::whole(std::string name, Index width, Region region) const {
  return {std::move(name), region, storage_, width, true, partition_.chunks};
}

Slab Layout::taped(std::string name, Index width) const {
  return keeps_everything() ? whole(std::move(name), width, Region::saved) : ring(std::move(name), width, kTapeSlots);
}

Slab Layout::drawn_random() const {
  const bool drops = description_.dropout > 0 || description_.recurrent_dropout > 0;
  return bytes("random state", lasting_region(), drops ? sizeof(RandomState) : 0);
}

Slab Layout::weights(Site site) const {
  return bytes(of_sublayer("weights", site), weights_region(), staged_bytes(plan(site), storage_));
}

Slab Layout::packed_weights(Site site, Pass pass) const {
  const Index count = plan(site).packed_bytes;
  if (pass == Pass::backward) return bytes(of_sublayer("transposed weights", site), Region::workspace, count);
  return bytes(of_sublayer("packed weights", site), weights_region(), plan(site).packs_forward ? count : 0);
}

Slab Layout::keep_factors(Site site) const {
  return {.name = of_shard("keep factors", site),
          .width = description_.recurrent_dropout > 0 ? partition_.shard_rows * plan(site).shape.output : 0};
}

Slab Layout::scratch(Site site) const {
  return bytes(of_shard("scratch", site), Region::workspace, plan(site).scratch_bytes);
}

Slab Layout::folded_workspace(Site site, Pass pass) const {
  const Folding* folded = folding(site);
  return bytes(of_shard(pass == Pass::forward ? "legs" : "d legs", site), Region::workspace,
               folded ? folded_workspace_bytes(description_, plan(site), *folded, pass) : 0);
}

Slab Layout::folded_saved(Site site) const {
  const Folding* folded = description_.training ? folding(site) : nullptr;
  Slab slab = bytes(of_shard("leg starts", site), Region::saved, folded ? folded_saved_bytes(plan(site), *folded) : 0);
  slab.slots = partition_.chunks;
  return slab;
}

Slab Layout::state(Site site) const {
  const LayerShape& shape = plan(site).shape;
  return {
      .name = of_shard("state", site),
      .width = partition_.shard_rows * (shape.output + (description_of(shape.cell).state_count() - 1) * shape.hidden)};
}

Slab Layout::borders(Site site) const {
  return {.name = of_shard("borders", site),
          .region = Region::saved,
          .width = partition_.checkpointed ? state(site).width : 0,
          .slots = partition_.chunks};
}

Slab Layout::step_state(Site site, std::string_view what, int which) const {
  const LayerShape& shape = plan(site).shape;
  Slab slab = ring(of_shard(fmt::format("{} {}", what, which), site), which == kH ? shape.output : shape.hidden, 1);
  slab.type = DType::f32;
  return slab;
}

Slab Layout::input(Site site) const {
  const Index width = plan(site).shape.input;
  if (site.layer == 0) {
    // Two directions can share x only if they never need one slot for different chunks.
    const bool shared = ring({}, width, kPipelineSlots).slots == partition_.chunks;
    // It is never saved: backward has x too, and cannot know whether forward read it in place.
    return ring(shared ? of_both_directions("input", site) : of_shard("input", site), width, kPipelineSlots);
  }
  if (!copies_input(site.layer)) return output({site.layer - 1, 0, site.shard});
  std::string name = of_both_directions("input", site);
  return description_.turns_before(site.layer)
             ? in_parts(whole(std::move(name), width, lasting_region()), description_.directions())
             : taped(std::move(name), width);
}

Slab Layout::input_term(Site site) const {
  const Index width = plan(site).fuses_input ? 0 : gate_count(description_.cell) * plan(site).shape.hidden;
  return ring(of_shard("input term", site), width, kPipelineSlots);
}

Slab Layout::input_product(Site site) const {
  return taped(of_shard("input product", site), normalises_input(site) ? input_term(site).width : 0);
}

Slab Layout::output(Site site) const {
  const int directions = description_.directions();
  const Index width = directions * plan(site).shape.output;
  std::string name = of_both_directions("output", site);
  const bool read_from_both_ends = description_.turns_before(site.layer + 1) && !copies_input(site.layer + 1);
  return in_parts(read_from_both_ends || keeps_output(site) ? whole(std::move(name), width, lasting_region())
                                                            : ring(std::move(name), width, kTapeSlots),
                  directions);
}

Slab Layout::fed(Site site) const {
  const LayerPlan& layer = plan(site);
  std::string name = of_shard("fed state", site);
  if (!layer.recalls_fed) return taped(std::move(name), layer.shape.output);
  return ring(std::move(name), layer.joins_gradients ? 0 : layer.shape.output, kPipelineSlots);
}

Slab Layout::first_h(Site site) const {
  Slab slab =
      taped(of_shard("first h", site), plan(site).recalls_fed ? partition_.shard_rows * plan(site).shape.output : 0);
  slab.type = DType::f32;
  slab.sequence = false;
  return slab;
}

Slab Layout::unprojected(Site site) const {
  return taped(of_shard("unprojected", site), plan(site).shape.projected ? plan(site).shape.hidden : 0);
}

Slab Layout::saved_values(Site site) const {
  return taped(of_shard("saved values", site), plan(site).saved_row_bytes / size_of(storage_));
}

Slab Layout::d_state(Site site) const { return {.name = of_shard("d state", site), .width = state(site).width}; }

Slab Layout::d_output(Site site) const {
  const int directions = description_.directions();
  const Index width = directions * plan(site).shape.output;
  std::string name = of_both_directions("d output", site);
  return in_parts(description_.turns_before(site.layer + 1) ? whole(std::move(name), width, Region::workspace)
                                                            : ring(std::move(name), width, kPipelineSlots),
                  directions);
}

Slab Layout::d_input(Site site) const { return ring(of_shard("d input", site), plan(site).shape.input, kTapeSlots); }

Slab Layout::d_preactivations(Site site) const {
  return ring(of_shard("d preactivations", site),
              description_of(description_.cell).gradients() * plan(site).shape.hidden, kPipelineSlots);
}

Slab Layout::d_input_product(Site site) const {
  return ring(of_shard("d input product", site), input_product(site).width, kPipelineSlots);
}

Slab Layout::d_projected(Site site) const {
  return ring(of_shard("d projected", site), plan(site).shape.projected ? plan(site).shape.output : 0, kPipelineSlots);
}

Index Layout::bias_count(Site site) const {
  return description_of(description_.cell).preactivations() * plan(site).shape.hidden;
}

Slab Layout::partial_sums(Site site) const {
  return {.name = of_shard("partial sums", site),
          .width = has_biases() ? plan(site).partial_sum_rows * bias_count(site) : 0,
          .slots = lesser(kPipelineSlots, partition_.chunks)};
}

Slab Layout::norm_sums(Site site) const {
  const Index matrices = description_.max_steps > LayerBackwardOp::kNormSumSteps ? 2 : 1;
  return {.name = of_shard("norm sums", site), .width = matrices * partition_.shard_rows * norm_sum_columns(site)};
}

Index Layout::norm_sum_columns(Site site) const {
  const LayerPlan& layer = plan(site);
  return layer.sums_norm_gradients ? description_of(description_.cell).norm_parameters() * layer.shape.hidden : 0;
}

Slab Layout::joint_inputs(Site site) const {
  const Index width = plan(site).joins_gradients ? JointColumns(plan(site).shape, joins_biases(site)).stride() : 0;
  return ring(of_shard("joint inputs", site), width, kPipelineSlots);
}

Slab Layout::d_weights(Site site) const {
  if (plan(site).joins_gradients) {
    return {.name = of_sublayer("d weights", site),
            .width = JointColumns(plan(site).shape, joins_biases(site)).sums(nullptr).size()};
  }
  const Index count =
      staged_bytes(plan(site), DType::f32) - round_up(bias_count(site) * size_of(DType::f32), Arena::kAlignment);
  return in_parts(bytes(of_sublayer("d weights", site), Region::workspace, count), 2);
}

Slab Layout::d_biases(Site site) const {
  return {.name = of_sublayer("d biases", site), .width = has_biases() && !joins_biases(site) ? bias_count(site) : 0};
}

}  // namespace elman
