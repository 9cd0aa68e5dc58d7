#include "inference/streaming/named_stack.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/message.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "model/description.h"

namespace elman {
namespace {

/// A weight's name, without the prefix.
struct WeightName {
  std::string_view member;     ///< As a WeightShape's, or one of kNormParts.
  std::optional<Index> layer;  ///< A cell's weights have none.
  bool reverse = false;
};

/// The parts of a layer norm's unit parameters, in order. The first two have a value for each gate of a unit.
constexpr std::array<std::string_view, 4> kNormParts{"gain_ih", "gain_hh", "gain_c", "bias_c"};

std::optional<WeightName> parse_name(std::string_view name) {
  constexpr std::string_view kReverse = "_reverse";
  std::vector members(kNormParts.begin(), kNormParts.end());
  for (const WeightShape& shape : weight_shapes({}, 0)) members.push_back(shape.name);
  for (const std::string_view member : members) {
    if (!name.starts_with(member)) continue;
    std::string_view rest = name.substr(member.size());
    if (rest.empty()) return WeightName{member};
    const bool reverse = rest.ends_with(kReverse);
    rest.remove_suffix(reverse ? kReverse.size() : 0);
    const std::optional<Index> layer = rest.starts_with("_l") ? parse_count(rest.substr(2)) : std::nullopt;
    if (layer) return WeightName{member, layer, reverse};
  }
  return std::nullopt;
}

std::optional<WeightName> parse_name(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  return parse_name(name.substr(!prefix.empty() && name.starts_with('.') ? 1 : 0));
}

std::string shape_text(std::span<const Index> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

class Finder {
 public:
  Finder(const TensorFile& file, std::string_view prefix) : file_(file), prefix_(prefix) {
    for (const auto& [name, tensor] : file.tensors) {
      const std::optional<WeightName> parsed = parse_name(name, prefix);
      if (!parsed) continue;
      if (unused_.empty()) prefix_ = name.substr(0, name.rfind(parsed->member));
      unused_.insert(name);
      members_.insert(parsed->member);
      is_numbered_ = is_numbered_ || parsed->layer;
      last_layer_ = greater(last_layer_, parsed->layer.value_or(0));
      has_reverse_ = has_reverse_ || parsed->reverse;
    }
    if (unused_.empty()) fail_to_find_any();
  }

  NamedStack find(StackHints hints) {
    // In one head, an sLSTM's weights have an LSTM's names and shapes. A tensor of this name tells them apart.
    if (const std::string mark = prefix_ + "slstm"; file_.tensors.contains(mark)) {
      require(hints.cell.value_or(Cell::slstm) == Cell::slstm,
              message("{} marks the weights as an sLSTM's", excerpt(mark)).remedy("drop {}", Setting{"cell"}));
      hints.cell = Cell::slstm;
    }
    NamedStack stack{.description = describe(hints)};
    StackDescription& description = stack.description;
    // A wrong number in a name ends this at the first layer that is missing.
    for (description.layers = 0; description.layers <= last_layer_; ++description.layers) {
      for (int direction = 0; direction < description.directions(); ++direction) {
        SublayerWeights& weights = stack.weights.emplace_back();
        for (const WeightShape& shape : weight_shapes(description, description.layers)) {
          if (!shape.exists()) continue;
          const bool in_parts = shape.member == &SublayerWeights::unit_parameters && has_norm_parts() &&
                                description_of(description.cell).normalises;
          weights.*shape.member = in_parts ? join_norm_parts(stack, description.layers, direction)
                                           : take(name_of(shape.name, description.layers, direction), shape);
        }
      }
    }
    if (!unused_.empty()) {
      fail(Error::Kind::bad_input,
           "{} has no place among the other weights, which are those of the {} cell; leave it out",
           excerpt(*unused_.begin()), description_of(description.cell).users_name());
    }
    return stack;
  }

 private:
  std::string name_of(std::string_view member, int layer = 0, int direction = 0) const {
    if (!is_numbered_) return fmt::format("{}{}", prefix_, member);
    return fmt::format("{}{}_l{}{}", prefix_, member, layer, direction == 0 ? "" : "_reverse");
  }

  [[noreturn]] void fail_to_find_any() const {
    constexpr std::size_t kMostListed = 8;
    std::set<std::string> prefixes;
    for (const auto& [name, tensor] : file_.tensors) {
      const std::size_t start = name.rfind("weight_hh");
      if (start != std::string::npos && parse_name(name.substr(start)) && prefixes.size() < kMostListed)
        prefixes.insert(excerpt(name.substr(0, start)));
    }
    fail(Error::Kind::bad_input, "the weights have no {}, nor any other of a recurrent layer's names; {}",
         excerpt(prefix_ + "weight_ih_l0"),
         prefixes.empty() ? "name them as PyTorch does"
                          : fmt::format("give the prefix {}", fmt::join(prefixes, " or ")));
  }

  const StoredTensor& tensor(const std::string& name) const {
    const auto found = file_.tensors.find(name);
    if (found == file_.tensors.end())
      fail(Error::Kind::bad_input, "the weight {} is missing; give all of the stack's weights", excerpt(name));
    return found->second;
  }

  std::string quote_shape(const std::string& name) const {
    return fmt::format("{} is {}", excerpt(name), shape_text(tensor(name).shape));
  }

  /// A matrix of one row may come as a vector.
  std::array<Index, 2> matrix_shape(const std::string& name) const {
    const std::vector<Index>& shape = tensor(name).shape;
    if (shape.empty() || shape.size() > 2 || tensor(name).values.empty())
      fail(Error::Kind::bad_input, "{}, and must be a matrix that is not empty", quote_shape(name));
    return {shape.size() == 2 ? shape.front() : 1, shape.back()};
  }

  /// One of our own model files says what its layers are. It is empty for any other.
  std::string_view stated(std::string_view key) const {
    const auto found = file_.metadata.find(key);
    if (found == file_.metadata.end() || !file_.metadata.contains("elman_format")) return {};
    return found->second;
  }

  /// W has `blocks` times as many rows as one head has units. With one gate, heads could pass for another cell's gates.
  Index choose_heads(const StackHints& hints, Index blocks) const {
    const int gates = hints.cell ? gate_count(*hints.cell) : 1;
    const Index known = stated("cell").empty() ? 0 : parse_count(stated("heads")).value_or(1);
    const Index heads = hints.heads.value_or(known > 0 ? known : gates > 1 ? greater(blocks / gates, Index{1}) : 1);
    require(heads >= 1 && heads <= kLargestWidth, "heads is {}, and must be from 1 to {}", heads, kLargestWidth);
    require(known == 0 || heads == known,
            message("the file says that heads is {}", known).remedy("drop {}", Setting{"heads"}));
    return heads;
  }

  /// The first layer's weights settle all but the number of layers.
  StackDescription describe(const StackHints& hints) {
    const Index input = matrix_shape(name_of("weight_ih"))[1];
    const auto [gate_rows, output] = matrix_shape(name_of("weight_hh"));
    const bool projects = members_.contains("weight_hr");
    const Index units = projects ? matrix_shape(name_of("weight_hr"))[1] : output;
    const Index heads = choose_heads(hints, gate_rows / units), hidden = heads * units;
    grounds_ = quote_shape(name_of("weight_hh")) + (projects ? " and " + quote_shape(name_of("weight_hr")) : "") +
               (heads > 1 ? fmt::format(" in {} heads", heads) : "");
    const Cell cell = choose_cell(gate_rows % hidden == 0 ? gate_rows / hidden : 0, hints.cell, heads);
    const bool normalises = has_layer_norm(cell) && (members_.contains("unit_parameters") || has_norm_parts());
    return {.cell = form_of(cell, normalises, hints.cell_clip > 0),
            .input = input,
            .hidden = hidden,
            .projection = projects && description_of(cell).can_project ? output : 0,
            .bidirectional = has_reverse_,
            .bias = members_.contains("bias_ih") || members_.contains("bias_hh"),
            .training = false,
            .groups = heads,
            .cell_clip = hints.cell_clip};
  }

  Cell choose_cell(Index gates, std::optional<Cell> asked, Index heads) const {
    if (asked && gate_count(*asked) != gates) {
      fail(Error::Kind::bad_input, message("{}, but the {} cell has {} rows for each unit", grounds_,
                                           elman::name_of(*asked), gate_count(*asked))
                                       .remedy("check the weights, {} and {}", Setting{"cell"}, Setting{"heads"}));
    }
    std::vector<Cell> fitting;
    Setting choices{"cell"};
    for (const Cell cell : named_cells()) {
      const CellDescription& each = description_of(cell);
      if (each.gates != gates) continue;
      if (stated("cell") == each.name) {
        require(description_of(asked.value_or(cell)).states == each.states,
                message("the file says that the cell is {}", each.name).remedy("drop {}", Setting{"cell"}));
        return asked.value_or(cell);
      }
      if (!has_layer_norm(cell) && (each.unit_parameters > 0) != members_.contains("unit_parameters")) continue;
      fitting.push_back(cell);
      choices.values.emplace_back(each.name);
    }
    if (asked) return *asked;
    if (fitting.empty()) {
      fail(Error::Kind::bad_input,
           message("{}, which suits no cell: it must be [gates * H, H], or [4 * H, R] beside a weight_hr of [R, H]",
                   grounds_)
               .remedy("give {} if there are several", Setting{"heads"}));
    }
    // These are torch.nn.LSTM's names and shapes.
    if (heads == 1 && fitting.front() == Cell::lstm) return Cell::lstm;
    require(fitting.size() == 1, message("{}, which suits several cells", grounds_).remedy("give {}", choices));
    return fitting.front();
  }

  Tensor take(const std::string& name, const WeightShape& shape) {
    const StoredTensor& found = tensor(name);
    const std::vector<Index> matrix{shape.rows, shape.width}, vector{shape.width};
    if (found.shape != matrix && (shape.rows != 1 || found.shape != vector)) {
      fail(Error::Kind::bad_input, "{}, and must be {}, since {}", quote_shape(name),
           shape_text(shape.is_matrix ? matrix : vector), grounds_);
    }
    const auto bad = std::ranges::find_if_not(found.values, [](float value) { return std::isfinite(value); });
    if (bad != found.values.end()) {
      fail(Error::Kind::bad_input, "{} holds {} at element {}; give weights that are finite in float32", excerpt(name),
           *bad, bad - found.values.begin());
    }
    unused_.erase(name);
    // A Tensor has no const form, and nothing writes to weights.
    return Tensor::matrix(const_cast<float*>(found.values.data()), DType::f32, shape.rows, shape.width);
  }

  bool has_norm_parts() const {
    return std::ranges::any_of(kNormParts, [this](std::string_view part) { return members_.contains(part); });
  }

  /// Unit parameters go by head first.
  Tensor join_norm_parts(NamedStack& stack, int layer, int direction) {
    const CellDescription& cell = description_of(stack.description.cell);
    const Index heads = stack.description.groups, units = stack.description.group_units();
    const Index each = cell.unit_parameters * units;
    std::vector<float>& joined = *stack.joined.emplace_back(std::make_shared<std::vector<float>>(heads * each));
    for (Index part = 0, first = 0; first < each; ++part) {
      const Index width = (part < 2 ? cell.gates : 1) * units;
      const Tensor values = take(name_of(kNormParts.at(part), layer, direction), {.rows = 1, .width = heads * width});
      for (Index head = 0; head < heads; ++head)
        std::copy_n(values.at<float>(0, 0) + head * width, width, &joined[head * each + first]);
      first += width;
    }
    return Tensor::vector(joined.data(), DType::f32, heads * each);
  }

  const TensorFile& file_;
  std::string prefix_;  ///< With its dot, if the names have one.
  std::set<std::string> unused_;
  std::set<std::string_view> members_;  ///< Those that any sublayer has.
  bool is_numbered_ = false, has_reverse_ = false;
  Index last_layer_ = 0;
  std::string grounds_;  ///< The shapes from which the sizes follow, for messages.
};

}  // namespace

bool names_a_weight(std::string_view name, std::string_view prefix) { return parse_name(name, prefix).has_value(); }

NamedStack find_stack(const TensorFile& file, std::string_view prefix, const StackHints& hints) {
  return Finder(file, prefix).find(hints);
}

}  // namespace elman
