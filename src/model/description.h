#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/cell.h"

namespace elman {

enum class Architecture : std::uint8_t {
  hidden_recurrence,  ///< A class or numbers at every step: a tagger or a language model.
  output_recurrence,  ///< The same, but each step sees the previous output in place of the previous state.
  final_output,       ///< One class, or numbers, after the whole sequence.
  encoder_decoder,    ///< A sequence of classes, of its own length.
};

inline constexpr std::array kArchitectures{Architecture::hidden_recurrence, Architecture::output_recurrence,
                                           Architecture::final_output, Architecture::encoder_decoder};

std::string_view name_of(Architecture architecture);

/// What a regression's error e costs.
enum class NumberLoss : std::uint8_t {
  squared,
  log_cosh,  ///< log(2 cosh(kSharpness e)): the absolute error, scaled, with its corner rounded.
};

inline constexpr float kSharpness = 8;

double loss_of(NumberLoss loss, double error);

/// All that decides a model's parameters and what it computes with them.
struct ModelDescription {
  Architecture architecture = Architecture::hidden_recurrence;
  Cell cell = Cell::tanh;  ///< One that users can name.
  Index vocabulary = 0;    ///< How many input tokens there are. Zero: the input is frames of real numbers.
  Index input = 0;         ///< The width of an embedding, or of a frame.
  Index hidden = 0;
  int layers = 1;
  bool bidirectional = false;    ///< In an encoder-decoder, of the encoder.
  Index classes = 0;             ///< Zero: the model gives numbers.
  std::int32_t begin_token = 0;  ///< The class that a decoder reads first.
  std::int32_t end_token = 0;    ///< The class that ends its output.
  /// Between layers and before the head; also on the embeddings, except for a final output.
  float dropout = 0;
  float recurrent_dropout = 0;
  Index numbers = 1;  ///< How many a regression gives at each step, or after the sequence.
  NumberLoss number_loss = NumberLoss::squared;
  Index heads = 1;  ///< Each layer's units are so many equal groups, and W joins only those of one group.
  bool layer_norm = false;

  /// The cell that the stacks run.
  Cell form() const { return form_of(cell, layer_norm, false); }
  int directions() const { return bidirectional ? 2 : 1; }
  bool regression() const { return classes == 0; }
  Index head_output() const { return regression() ? numbers : classes; }
  Index head_input() const { return architecture == Architecture::encoder_decoder ? hidden : directions() * hidden; }
};

inline constexpr Index kLargestWidth = Index{1} << 16;
inline constexpr Index kLargestVocabulary = Index{1} << 24;
inline constexpr int kMostLayers = 64;

/// Whether a cell that users name has a layer-normalised form.
bool has_layer_norm(Cell cell);

/// Throws an invalid_argument Error unless such a model can exist.
void validate(const ModelDescription& description);
/// The part of that which concerns the cell, its heads and layer norm.
void validate_cell(const ModelDescription& description);

}  // namespace elman
