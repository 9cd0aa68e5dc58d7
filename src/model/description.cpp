#include "model/description.h"

#include <algorithm>
#include <cmath>

#include "base/message.h"
#include "core/cell_list.h"

namespace elman {
namespace {

void require_within(std::string_view what, Index value, Index least, Index most) {
  require(value >= least && value <= most, "{} is {}, and must be from {} to {}", what, value, least, most);
}

void validate_output_recurrence(const ModelDescription& model) {
  require(description_of(model.cell).activation.has_value(),
          message("output recurrence has no state for a {} cell to keep", name_of(model.cell))
              .remedy("use {}", Setting{"cell", {"tanh", "relu"}}));
  require(!model.bidirectional,
          message("output recurrence runs forward only").remedy("drop {}", Setting{"bidirectional"}));
  require(model.layers == 1, message("output recurrence has one layer").remedy("drop {}", Setting{"layers"}));
  require(model.heads == 1, message("output recurrence has no state to divide").remedy("drop {}", Setting{"heads"}));
  require(model.recurrent_dropout == 0,
          message("output recurrence has no state to drop").remedy("use {}", Setting{"dropout"}));
}

void validate_layer_norm(const ModelDescription& model) {
  Setting able{"cell"};
  for (const Cell cell : named_cells()) {
    if (has_layer_norm(cell)) able.values.emplace_back(name_of(cell));
  }
  require(has_layer_norm(model.cell), message("the {} cell has no layer norm", name_of(model.cell))
                                          .remedy("use {}", able)
                                          .remedy("drop {}", Setting{"layer_norm"}));
  // Less its own mean, a lone number is always zero.
  Message narrow = message("layer norm needs at least 2 units to normalise over").remedy("raise {}", Setting{"hidden"});
  if (model.heads > 1) narrow.remedy("lower {}", Setting{"heads"});
  require(model.hidden > model.heads, narrow);
}

}  // namespace

std::string_view name_of(Architecture architecture) {
  constexpr std::array kNames{"hidden-recurrence", "output-recurrence", "final-output", "encoder-decoder"};
  return kNames.at(static_cast<std::size_t>(architecture));
}

double loss_of(NumberLoss loss, double error) {
  if (loss == NumberLoss::squared) return error * error;
  const auto size = static_cast<float>(kSharpness * std::abs(error));
  return size + std::log(1 + std::exp(-2 * size));
}

bool has_layer_norm(Cell cell) {
  return std::ranges::any_of(kCells, [cell](Cell form) {
    return description_of(form).normalises && description_of(form).form_of == name_of(cell);
  });
}

void validate_cell(const ModelDescription& description) {
  require_within("the number of heads", description.heads, 1, kLargestWidth);
  require(description.hidden % description.heads == 0,
          message("{} heads cannot share {} units equally", description.heads, description.hidden)
              .remedy("make {} a multiple of {}", Setting{"hidden"}, Setting{"heads"}));
  if (description.layer_norm) validate_layer_norm(description);
}

void validate(const ModelDescription& description) {
  const bool translates = description.architecture == Architecture::encoder_decoder;
  const bool may_regress = !translates && description.architecture != Architecture::output_recurrence;
  require_within("the vocabulary's size", description.vocabulary, translates ? 1 : 0, kLargestVocabulary);
  require_within("the number of classes", description.classes, may_regress ? 0 : 1, kLargestVocabulary);
  require_within("the number of outputs", description.numbers, 1, kLargestWidth);
  require_within("the input's width", description.input, 1, kLargestWidth);
  require_within("the hidden width", description.hidden, 1, kLargestWidth);
  require_within("the number of layers", description.layers, 1, kMostLayers);
  if (translates) {
    require_within("the begin token", description.begin_token, 0, description.classes - 1);
    require_within("the end token", description.end_token, 0, description.classes - 1);
  }
  for (const float probability : {description.dropout, description.recurrent_dropout}) {
    require(probability >= 0 && probability < 1, "dropout is {}, and must be at least 0 and below 1", probability);
  }
  if (description.architecture == Architecture::output_recurrence) validate_output_recurrence(description);
  validate_cell(description);
}

}  // namespace elman
