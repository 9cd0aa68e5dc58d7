#pragma once

// How a stack is cut into shards and chunks, and the memory that each piece of work uses.

#include <string>
#include <string_view>
#include <vector>

#include "engine/folding.h"

namespace elman {

struct Partition {
  Index shard_rows = 1, chunk_steps = 1;  ///< The last shard and chunk may be short, and a small run leaves some empty.
  int shards = 1, chunks = 1;
  bool checkpointed = false;
  /// If not zero, the partition is compact: each run cuts its own chunks, which hold only the rows that reach them, and
  /// so many steps times rows in all. See engine/ragged.h.
  Index positions = 0;

  bool is_whole() const { return shards * chunks == 1; }
  bool is_compact() const { return positions > 0; }
  /// The most steps times rows of one chunk.
  Index slot_positions() const { return chunk_steps * shard_rows; }
};

/// The sublayer, shard of the batch and chunk of time that one task works on.
struct Site {
  int layer = 0, direction = 0, shard = 0, chunk = 0;
};

enum class Region : std::uint8_t { workspace, saved };

/// A named piece of memory: a ring of slots, of which chunk k uses slot k % slots. A slot of a sequence holds a chunk
/// of a shard, [steps, rows, width]; any other holds `width` elements. A width of zero means that there is no such
/// slab. In a compact partition, a sequence with a slot for every chunk has them end to end, each as large as it is.
struct Slab {
  std::string name;
  Region region = Region::workspace;
  DType type = DType::f32;
  Index width = 0;
  bool sequence = false;
  int slots = 1;
  int parts = 1;  ///< Tasks may use so many parts independently. Those of a sequence are equal ranges of columns.
};

/// Names every slab of a stack. All widths are padded.
class Layout {
 public:
  Layout(const StackDescription& description, const Partition& partition, std::vector<LayerPlan> layers,
         std::vector<std::optional<Folding>> foldings = {});

  const StackDescription& description() const { return description_; }
  const Partition& partition() const { return partition_; }
  const std::vector<LayerPlan>& layers() const { return layers_; }
  const LayerPlan& plan(Site site) const { return layers_[site.layer]; }
  /// Null unless the layer runs in parallel time.
  const Folding* folding(Site site) const;
  bool folds() const { return !foldings_.empty(); }
  /// Adds a line to what every layer's plan says of itself.
  void add_reason(const std::string& reason);
  bool is_top(Site site) const { return site.layer + 1 == description_.layers; }
  bool is_reverse(Site site) const { return description_.is_reverse(site.layer, site.direction); }

  /// Whether a layer reads a copy of the outputs below it, with dropout and rounding applied, or the outputs
  /// themselves.
  bool copies_input(int layer) const;

  /// Whether backward reads the outputs that the forward pass left.
  bool keeps_output(Site site) const;

  /// Whether a training run's forward recurrence may read the caller's U and W, and itself copy them for backward.
  bool recurrence_copies_weights(Site site) const;

  /// Whether there is anything to learn among the biases, where unit parameters are kept too.
  bool has_biases() const { return description_.bias || description_of(description_.cell).unit_parameters > 0; }

  /// Whether the joint product gives their gradients too, from a column of ones.
  bool joins_biases(Site site) const {
    return has_biases() && plan(site).joins_gradients && plan(site).partial_sum_rows == 0;
  }

  bool normalises_input(Site site) const {
    return description_of(description_.cell).normalises && !description_.takes_gates(site.layer);
  }

  Slab drawn_random() const;
  Slab weights(Site site) const;
  Slab packed_weights(Site site, Pass pass) const;
  Slab keep_factors(Site site) const;
  Slab scratch(Site site) const;
  Slab folded_workspace(Site site, Pass pass) const;
  Slab folded_saved(Site site) const;

  /// h for all of the shard's rows, and then each of the cell's other states likewise.
  Slab state(Site site) const;
  /// The state on entering each chunk.
  Slab borders(Site site) const;
  /// One of the cell's states at every step of a chunk, which only that chunk's recurrence uses.
  Slab step_state(Site site, std::string_view what, int which) const;
  Slab input(Site site) const;
  Slab input_term(Site site) const;
  /// U x before it is normalised, if it is.
  Slab input_product(Site site) const;
  Slab output(Site site) const;
  /// On the tape; or, if backward recalls it, in a ring or absent because it goes straight into `joint_inputs`.
  Slab fed(Site site) const;
  Slab first_h(Site site) const;
  Slab unprojected(Site site) const;
  Slab saved_values(Site site) const;

  Slab d_state(Site site) const;
  Slab d_output(Site site) const;
  /// Only the first layer has this. The others write d_output of the layer below.
  Slab d_input(Site site) const;
  Slab d_preactivations(Site site) const;
  Slab d_input_product(Site site) const;
  Slab d_projected(Site site) const;
  Slab partial_sums(Site site) const;
  /// These run on through all chunks.
  Slab norm_sums(Site site) const;
  Index norm_sum_columns(Site site) const;
  /// What the joint product multiplies by: x, `fed` and, for the biases, ones. See JointColumns.
  Slab joint_inputs(Site site) const;
  /// The joint product's result, or else laid out like the weights, with parts for U and for W and P.
  Slab d_weights(Site site) const;
  /// [A, H], unless the joint product has them.
  Slab d_biases(Site site) const;

 private:
  bool keeps_everything() const { return description_.training && !partition_.checkpointed; }
  Region lasting_region() const { return description_.training ? Region::saved : Region::workspace; }
  Region weights_region() const { return description_.saves_weights() ? Region::saved : Region::workspace; }
  Index bias_count(Site site) const;
  Slab ring(std::string name, Index width, int slots) const;
  Slab whole(std::string name, Index width, Region region) const;
  /// A part of the tape. It is kept whole for the backward pass, unless that pass makes it again or there is none.
  Slab taped(std::string name, Index width) const;

  StackDescription description_;
  Partition partition_;
  std::vector<LayerPlan> layers_;
  std::vector<std::optional<Folding>> foldings_;  ///< For each layer, or empty if none has one.
  DType storage_;
};

/// As in "l1< s0 k3": the layer with its direction, the shard, and the chunk.
std::string name_of(Site site);

}  // namespace elman
