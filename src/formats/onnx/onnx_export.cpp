#include "formats/onnx/onnx_export.h"

#include <array>

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "formats/onnx/onnx.h"

namespace elman {
namespace {

using onnx::Type;
using onnx::Value;

constexpr std::string_view kRemedy = "run the model with elman, or train a plain lstm, gru, tanh or relu one";

/// The cell's states, each [directions, B, H].
using State = std::vector<Value>;

/// How ONNX spells a cell.
struct Operator {
  Cell cell;
  const char* name;
  std::vector<Index> gate_order;     ///< Which of PyTorch's gates stands at each of ONNX's places.
  const char* activation = nullptr;  ///< For its plain RNN.
  std::vector<onnx::Attribute> attributes;
};

Operator operator_for(const ModelDescription& model) {
  const Cell cell = model.cell;
  if (model.layer_norm) fail(Error::Kind::unsupported, "ONNX has no operator for a cell with layer norm; {}", kRemedy);
  const std::array operators{Operator{Cell::tanh, "RNN", {0}, "Tanh"}, Operator{Cell::relu, "RNN", {0}, "Relu"},
                             Operator{Cell::lstm, "LSTM", {0, 3, 1, 2}},
                             Operator{Cell::gru, "GRU", {1, 0, 2}, nullptr, {{"linear_before_reset", 1}}}};
  const auto* const found = std::ranges::find(operators, cell, &Operator::cell);
  if (found == operators.end())
    fail(Error::Kind::unsupported, "ONNX has no operator for the {} cell; {}", name_of(cell), kRemedy);
  return *found;
}

class Exporter {
 public:
  explicit Exporter(const SavedModel& saved)
      : saved_(saved), model_(saved.description), operator_(operator_for(model_)) {}

  std::string file() {
    saved_.encoding.task == TaskKind::forecast ? add_forecaster() : add_network(read_inputs());
    auto metadata = tensor_file_of(saved_).metadata;
    // The graph sees to these, and a reader who found them would apply them again.
    for (const char* key : {"frame_statistics", "target_statistics", "reverse_source"}) metadata.erase(key);
    return graph_.file(metadata);
  }

 private:
  struct StackOutputs {
    Value y;                   ///< [T, B, directions H]
    std::vector<State> final;  ///< By layer.
  };

  void add_network(const Value& x) {
    switch (model_.architecture) {
      case Architecture::hidden_recurrence:
        add_labeller(x);
        break;
      case Architecture::output_recurrence:
        add_output_recurrence(x);
        break;
      case Architecture::final_output:
        add_classifier(x);
        break;
      case Architecture::encoder_decoder:
        add_encoder_decoder(x);
        break;
    }
  }

  int state_parts() const { return description_of(model_.cell).state_count(); }
  char state_name(int part) const { return description_of(model_.cell).states.at(part); }
  Value unsqueeze(const Value& value, const std::vector<Index>& axes) {
    return graph_.node("Unsqueeze", {value, graph_.integers(axes)});
  }
  Value zero() { return zero_.empty() ? zero_ = graph_.floats("zero", {}, std::array{0.0F}) : zero_; }

  Value vector(const std::string& name) {
    const std::vector<float>& values = saved_.weights.at(name);
    return graph_.floats(name, {std::ssize(values)}, values);
  }

  Value matrix(const std::string& name, Index width) {
    const std::vector<float>& values = saved_.weights.at(name);
    return graph_.floats(name, {std::ssize(values) / width, width}, values);
  }

  /// Runtimes fold the transposition when they load the file.
  Value transposed(const std::string& name, Index width) { return graph_.node("Transpose", {matrix(name, width)}); }

  Value statistics(const std::string& name, const std::vector<double>& values) {
    return graph_.floats(name, {std::ssize(values)}, std::vector<float>(values.begin(), values.end()));
  }

  Value head(const Value& features) {
    return graph_.node("Add", {graph_.node("MatMul", {features, transposed("head.weight", model_.head_input())}),
                               vector("head.bias")});
  }

  void take_lengths(const Value& lengths) {
    // Runtimes differ on an empty row, so it runs for a step whose results are then dropped.
    started_ = unsqueeze(graph_.node("Greater", {lengths, graph_.scalar(0)}), {1});
    lengths_ = graph_.node("Cast", {graph_.node("Max", {lengths, graph_.scalar(1)})},
                           {{"to", static_cast<Index>(Type::int32)}});
  }

  /// Notes which positions are real, and gives [T, B, input] with nothing harmful in the others.
  Value read_inputs() {
    const Encoding& encoding = saved_.encoding;
    const Value given = encoding.series() ? graph_.input("frames", Type::float32, {"T", "B", model_.input})
                                          : graph_.input("tokens", Type::int64, {"T", "B"});
    Value lengths = graph_.input("lengths", Type::int64, {"B"});
    if (encoding.longest_input > 0) lengths = graph_.node("Min", {lengths, graph_.scalar(encoding.longest_input)});
    const Value steps = graph_.node("Gather", {graph_.node("Shape", {given}), graph_.scalar(0)});
    const Value times = graph_.node("Range", {graph_.scalar(0), steps, graph_.scalar(1)});
    real_ = graph_.node("Less", {unsqueeze(times, {1}), lengths});
    take_lengths(lengths);

    if (encoding.series()) return without_padding(standardised(given));
    Value tokens = graph_.node("Where", {real_, given, graph_.scalar(0)});
    if (encoding.reverse_source) {
      tokens = graph_.node("ReverseSequence", {tokens, lengths}, {{"time_axis", 0}, {"batch_axis", 1}});
    }
    const bool translates = model_.architecture == Architecture::encoder_decoder;
    return embed(translates ? "encoder.embedding.weight" : "embedding.weight", tokens);
  }

  Value embed(const std::string& table, const Value& tokens) {
    return graph_.node("Gather", {matrix(table, model_.input), tokens});
  }

  Value without_padding(const Value& sequence) {
    return graph_.node("Where", {unsqueeze(real_, {2}), sequence, zero()});
  }

  /// Appends a gate's rows from each head of a tensor. ONNX has no heads, so a row of W gets zeros for the other heads.
  void append_gate(const std::vector<float>& stored, Index gate, bool recurrent, std::vector<float>& values) const {
    const Index gates = gate_count(model_.cell), units = model_.hidden / model_.heads;
    const Index width = std::ssize(stored) / (gates * model_.hidden), full_width = recurrent ? model_.hidden : width;
    onnx::require_fit((values.size() + model_.hidden * full_width) * sizeof(float));
    for (Index unit = 0; unit < model_.hidden; ++unit) {
      const Index head = unit / units, row = (head * gates + gate) * units + unit % units;
      values.resize(values.size() + full_width);
      std::copy_n(&stored[row * width], width, values.end() - full_width + (recurrent ? head * units : 0));
    }
  }

  /// The named tensors of a layer, one direction after the other, with the gates in ONNX's order.
  Value in_gate_order(const std::string& stack, int layer, int directions, const std::vector<std::string>& tensors) {
    std::vector<float> values;
    for (int direction = 0; direction < directions; ++direction) {
      for (const std::string& tensor : tensors) {
        const std::vector<float>& stored = saved_.weights.at(sublayer_weight_name(stack, tensor, layer, direction));
        for (const Index gate : operator_.gate_order) append_gate(stored, gate, tensor == "weight_hh", values);
      }
    }
    const Index each = std::ssize(values) / directions, rows = gate_count(model_.cell) * model_.hidden;
    if (tensors.size() > 1)
      return graph_.floats(sublayer_weight_name(stack, "bias", layer, 0), {directions, each}, values);
    return graph_.floats(sublayer_weight_name(stack, tensors.front(), layer, 0), {directions, rows, each / rows},
                         values);
  }

  /// `initial` is by layer, or empty for zeros. Rows that are not `ragged` run for all steps.
  StackOutputs add_stack(const std::string& name, Value x, int directions, const std::vector<State>& initial,
                         bool ragged) {
    std::vector<onnx::Attribute> attributes{{"hidden_size", model_.hidden},
                                            {"direction", directions == 2 ? "bidirectional" : "forward"}};
    attributes.insert(attributes.end(), operator_.attributes.begin(), operator_.attributes.end());
    if (operator_.activation) {
      attributes.push_back({"activations", std::vector<std::string>(directions, operator_.activation)});
    }

    std::vector<State> final(model_.layers);
    for (int layer = 0; layer < model_.layers; ++layer) {
      std::vector<Value> inputs{x, in_gate_order(name, layer, directions, {"weight_ih"}),
                                in_gate_order(name, layer, directions, {"weight_hh"}),
                                in_gate_order(name, layer, directions, {"bias_ih", "bias_hh"}), ragged ? lengths_ : ""};
      if (!initial.empty()) inputs.insert(inputs.end(), initial[layer].begin(), initial[layer].end());
      const std::vector<Value> outputs =
          graph_.node_with_outputs(1 + state_parts(), operator_.name, inputs, attributes);
      x = join_directions(outputs.front(), {0, 2, 1, 3});
      for (int part = 0; ragged && part < state_parts(); ++part) {
        final[layer].push_back(
            graph_.node("Where", {started_, outputs[1 + part], initial.empty() ? zero() : initial[layer][part]}));
      }
    }
    return {x, final};
  }

  /// Permutes the directions next to the last axis, and makes one axis of the two.
  Value join_directions(const Value& value, const std::vector<Index>& permutation) {
    std::vector<Index> shape(permutation.size() - 1);  // Zero keeps a size.
    shape.back() = -1;
    return graph_.node("Reshape", {graph_.node("Transpose", {value}, {{"perm", permutation}}), graph_.integers(shape)});
  }

  Value summary(const StackOutputs& outputs) { return join_directions(outputs.final.back().front(), {1, 0, 2}); }

  Value restored(const Value& outputs) {
    const Standardiser& targets = saved_.encoding.values;
    const Value scaled = graph_.node("Mul", {outputs, statistics("target_deviation", targets.deviation)});
    return graph_.node("Add", {scaled, statistics("target_mean", targets.mean)});
  }

  Value standardised(const Value& frames) {
    const Standardiser& inputs = saved_.encoding.frames;
    const Value centred = graph_.node("Sub", {frames, statistics("frame_mean", inputs.mean)});
    return graph_.node("Div", {centred, statistics("frame_deviation", inputs.deviation)});
  }

  Value slice(const Value& value, Index axis, Index first, Index end = std::numeric_limits<Index>::max()) {
    return graph_.node("Slice", {value, graph_.integers({first}), graph_.integers({end}), graph_.integers({axis})});
  }

  Value reshape(const Value& value, const std::vector<Index>& shape) {
    return graph_.node("Reshape", {value, graph_.integers(shape)});
  }

  /// From [context, B, columns] to [steps, B, columns, patch], with zeros in front.
  Value in_patches(const Value& rows, Index columns) {
    const WindowShape& window = saved_.encoding.window;
    const Value padded =
        graph_.node("Pad", {rows, graph_.integers({window.steps() * window.patch - window.context, 0, 0, 0, 0, 0})});
    return graph_.node("Transpose", {reshape(padded, {window.steps(), window.patch, -1, columns})},
                       {{"perm", std::vector<Index>{0, 2, 3, 1}}});
  }

  /// [context, 1, targets]
  Value fading(const std::string& name, Index period, double Smoothing::* memory) {
    const std::vector<Smoothing>& by_target = saved_.encoding.blend.smoothing;
    const Index context = saved_.encoding.window.context, targets = std::ssize(by_target);
    std::vector<float> values(context * targets);
    for (Index target = 0; target < targets; ++target) {
      const std::vector<double> weights = fading_weights(context, period, by_target[target].*memory);
      for (Index row = 0; row < context; ++row) values[row * targets + target] = static_cast<float>(weights[row]);
    }
    return graph_.floats(name, {context, 1, targets}, values);
  }

  /// Does what Smoothing does, from [context, B, targets] to [horizon, B, targets], both less the last value.
  Value smoothed(const Value& distances) {
    const WindowShape& window = saved_.encoding.window;
    const Index context = window.context, season = window.season, seasons = ceil_div(context, season),
                lacking = seasons * season - context, rows = context + window.horizon;
    const auto times = [this](const Value& a, const Value& b) { return graph_.node("Mul", {a, b}); };
    const auto less = [this](const Value& a, const Value& b) { return graph_.node("Sub", {a, b}); };
    const auto sum = [this](const Value& a, Index keeps_axis = 1) {
      return graph_.node("ReduceSum", {a, graph_.integers({0})}, {{"keepdims", keeps_axis}});
    };
    const auto share = [this](const std::string& name, double Smoothing::* member) {
      std::vector<double> values;
      for (const Smoothing& each : saved_.encoding.blend.smoothing) values.push_back(each.*member);
      return statistics(name, values);
    };
    // Each row's place in the season, and what turns the sum of the changes over a season into its trend.
    std::vector<Index> places(rows);
    std::vector<float> ramp(rows);
    const Index pairs = context - season;
    for (Index row = 0; row < rows; ++row) {
      places[row] = (lacking + row) % season;
      ramp[row] = static_cast<float>(row + 1 - context) / static_cast<float>(greater(season * pairs, Index{1}));
    }
    // A context of one season has no such change, and a row less itself stands in.
    const Value changes =
        pairs > 0 ? less(slice(distances, 0, season), slice(distances, 0, 0, pairs)) : less(distances, distances);
    const Value trend = times(sum(changes), graph_.floats("ramp", {rows, 1, 1}, ramp));
    const Value weighted = times(less(distances, slice(trend, 0, 0, context)),
                                 fading("season_weights", season, &Smoothing::season_memory));
    const Value padded = graph_.node("Pad", {weighted, graph_.integers({lacking, 0, 0, 0, 0, 0})});
    const Value pattern = sum(reshape(padded, {seasons, season, -1, std::ssize(saved_.encoding.values.mean)}), 0);
    const Value course = graph_.node("Add", {times(graph_.node("Gather", {pattern, graph_.integers(places)}),
                                                   share("season_share", &Smoothing::season_share)),
                                             times(trend, share("trend_share", &Smoothing::trend_share))});
    const Value level =
        sum(times(less(distances, slice(course, 0, 0, context)), fading("level_weights", 1, &Smoothing::level_memory)));
    return graph_.node("Add", {level, slice(course, 0, context)});
  }

  /// Does what Windows does, with each series and target as a row of the batch.
  void add_forecaster() {
    const Encoding& encoding = saved_.encoding;
    const WindowShape& window = encoding.window;
    const Index targets = std::ssize(encoding.values.mean), inputs = std::ssize(encoding.frames.mean);
    const Value context =
        slice(graph_.input("frames", Type::float32, {"T", "B", targets + inputs}), 0, -window.context);
    const auto mean = [this](const Value& rows) {
      return graph_.node("ReduceMean", {rows}, {{"axes", std::vector<Index>{0}}});
    };
    const Value past = slice(context, 2, 0, targets), last = slice(past, 0, -1),
                distances = graph_.node("Sub", {past, last});
    const Value centred = graph_.node("Sub", {distances, mean(distances)});
    const Value deviation = graph_.node("Sqrt", {mean(graph_.node("Mul", {centred, centred}))});
    const Value unit = graph_.node("Max", {graph_.node("Mul", {deviation, statistics("share", {kShareOfDeviation})}),
                                           statistics("least_scales", window.least_scales.by_target)});
    const Value scaled =
        graph_.node("Where", {graph_.node("Greater", {unit, zero()}), graph_.node("Div", {distances, unit}), zero()});
    Value x = in_patches(scaled, targets);
    if (inputs > 0) {
      const Value others = reshape(in_patches(standardised(slice(context, 2, targets)), inputs), {0, 0, 1, -1});
      x = graph_.node("Concat", {x, graph_.node("Tile", {others, graph_.integers({1, 1, targets, 1})})}, {{"axis", 3}});
    }
    x = reshape(x, {0, -1, model_.input});
    const Value rows = slice(graph_.node("Shape", {x}), 0, 1, 2);
    take_lengths(graph_.node("Expand", {graph_.scalar(window.steps()), rows}));
    const Value outputs =
        reshape(head(summary(add_stack("rnn", x, model_.directions(), {}, true))), {-1, targets, window.horizon});
    const Value by_time = graph_.node("Transpose", {outputs}, {{"perm", std::vector<Index>{2, 0, 1}}});
    Value moves = graph_.node("Mul", {by_time, unit});
    if (!encoding.blend.empty()) {
      const Value smooth = smoothed(distances), share = statistics("network_share", encoding.blend.network_share);
      moves = graph_.node("Add", {smooth, graph_.node("Mul", {graph_.node("Sub", {moves, smooth}), share})});
    }
    graph_.output("values", graph_.node("Add", {moves, last}), {window.horizon, "B", targets});
  }

  void add_labeller(const Value& x) {
    const int carried = saved_.encoding.task == TaskKind::lm ? state_parts() : 0;
    const std::vector<onnx::Dimension> state_shape{model_.layers, "B", model_.hidden};
    std::vector<State> initial(carried > 0 ? model_.layers : 0);
    for (int part = 0; part < carried; ++part) {
      const Value state = graph_.input(fmt::format("{}0", state_name(part)), Type::float32, state_shape);
      for (int layer = 0; layer < model_.layers; ++layer) {
        initial[layer].push_back(graph_.node("Gather", {state, graph_.integers({layer})}));
      }
    }
    const StackOutputs outputs = add_stack("rnn", x, model_.directions(), initial, true);
    const Value answers = model_.regression() ? restored(head(outputs.y)) : head(outputs.y);
    graph_.output(model_.regression() ? "values" : "logits", without_padding(answers),
                  {"T", "B", model_.head_output()});
    for (int part = 0; part < carried; ++part) {
      std::vector<Value> layers(model_.layers);
      for (int layer = 0; layer < model_.layers; ++layer) layers[layer] = outputs.final[layer][part];
      graph_.output(fmt::format("{}n", state_name(part)), graph_.node("Concat", layers, {{"axis", 0}}), state_shape);
    }
  }

  void add_classifier(const Value& x) {
    const Value outputs = head(summary(add_stack("rnn", x, model_.directions(), {}, true)));
    if (!model_.regression()) {
      graph_.output("logits", outputs, {"B", model_.classes});
      return;
    }
    graph_.output("values", graph_.node("Squeeze", {restored(outputs), graph_.integers({1})}), {"B"});
  }

  /// No recurrent operator feeds a softmax back, so this one is a Scan over the steps.
  void add_output_recurrence(const Value& x) {
    const Value products = graph_.node("MatMul", {x, transposed("rnn.weight_ih_l0", model_.input)});
    const Value sums = graph_.node("Add", {products, vector("rnn.bias_ih_l0")});
    const Value feedback = transposed("rnn.weight_oh_l0", model_.classes);
    const Value head_weight = transposed("head.weight", model_.hidden), head_bias = vector("head.bias");

    onnx::Graph step("step");
    const Value fed = step.input("step/fed", Type::float32, {"B", model_.classes});
    const Value sum = step.input("step/sum", Type::float32, {"B", model_.hidden});
    const Value h = step.node(operator_.activation, {step.node("Gemm", {fed, feedback, sum})});
    const Value logits = step.node("Gemm", {h, head_weight, head_bias});
    step.output("step/next", step.node("Softmax", {logits}), {"B", model_.classes});
    step.output("step/logits", logits, {"B", model_.classes});

    const Value shape =
        graph_.node("Concat", {graph_.node("Shape", {lengths_}), graph_.integers({model_.classes})}, {{"axis", 0}});
    const std::vector<Value> scanned = graph_.node_with_outputs(
        2, "Scan", {graph_.node("ConstantOfShape", {shape}), sums}, {{"body", &step}, {"num_scan_inputs", 1}});
    graph_.output("logits", without_padding(scanned.back()), {"T", "B", model_.classes});
  }

  void add_encoder_decoder(const Value& x) {
    const Value previous = graph_.input("previous", Type::int64, {"U", "B"});
    const StackOutputs encoded = add_stack("encoder.rnn", x, model_.directions(), {}, true);
    std::vector<State> initial = encoded.final;
    for (State& state : initial) {
      for (Value& part : state) part = graph_.node("ReduceSum", {part, graph_.integers({0})});
    }
    const Value shape = graph_.node("Concat", {graph_.node("Shape", {previous}), graph_.integers({1})}, {{"axis", 0}});
    const Value context = graph_.node("Expand", {summary(encoded), shape});
    const Value inputs = graph_.node("Concat", {embed("decoder.embedding.weight", previous), context}, {{"axis", 2}});
    graph_.output("logits", head(add_stack("decoder.rnn", inputs, 1, initial, false).y), {"U", "B", model_.classes});
  }

  const SavedModel& saved_;
  const ModelDescription& model_;
  const Operator operator_;
  onnx::Graph graph_{"elman"};
  Value lengths_;  ///< [B], int32, at least 1.
  Value started_;  ///< [B, 1]: whether a row has any step.
  Value real_;     ///< [T, B]: whether a position is within its row's length.
  Value zero_;
};

}  // namespace

std::string to_onnx(const SavedModel& model) { return Exporter(model).file(); }

}  // namespace elman
