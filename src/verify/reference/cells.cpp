#include "verify/reference/cells.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "core/cell.h"

namespace elman::reference {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
// Even in float64, 1 - tanh(x)^2 has no digit left at x = 19, and s (1 - s) none at 37.
double tanh_slope(double x) { return 1 / (std::cosh(x) * std::cosh(x)); }
double sigmoid_slope(double x) { return sigmoid(x) * sigmoid(-x); }

double sum_at(const UnitInput& input, int gate) { return input.from_input[gate] + input.from_state[gate]; }

UnitState tanh_forward(const UnitInput& input) { return {std::tanh(sum_at(input, 0))}; }

UnitInput tanh_backward(const UnitInput& input, double /*output*/, const UnitState& d_next) {
  const double d_sum = d_next[0] * tanh_slope(sum_at(input, 0));
  return {{d_sum}, {d_sum}};
}

UnitState relu_forward(const UnitInput& input) { return {sum_at(input, 0) < 0 ? 0 : sum_at(input, 0)}; }

UnitInput relu_backward(const UnitInput& /*input*/, double output, const UnitState& d_next) {
  const double d_sum = output <= 0 ? 0 : d_next[0];
  return {{d_sum}, {d_sum}};
}

struct LstmGates {
  explicit LstmGates(const UnitInput& input)
      : i(sigmoid(sum_at(input, 0))),
        f(sigmoid(sum_at(input, 1))),
        g(std::tanh(sum_at(input, 2))),
        o(sigmoid(sum_at(input, 3))),
        c(std::clamp(f * input.last[1] + i * g, -input.clip, input.clip)) {}
  double i, f, g, o, c;
};

UnitState lstm_forward(const UnitInput& input) {
  const LstmGates gates(input);
  return {gates.o * std::tanh(gates.c), gates.c};
}

/// What a normalised LSTM has before its output: o and c.
UnitState lstm_gates_forward(const UnitInput& input) {
  const LstmGates gates(input);
  return {gates.o, gates.c};
}

UnitInput lstm_gates_backward(const UnitInput& input, double output, const UnitState& d_next) {
  const auto [i, f, g, o, c] = LstmGates(input);
  const double d_c = std::abs(output) >= input.clip ? 0 : d_next[1];
  const std::array d_sums{d_c * g * sigmoid_slope(sum_at(input, 0)),
                          d_c * input.last[1] * sigmoid_slope(sum_at(input, 1)), d_c * i * tanh_slope(sum_at(input, 2)),
                          d_next[0] * sigmoid_slope(sum_at(input, 3))};
  return {d_sums, d_sums, {0, d_c * f}};
}

UnitInput lstm_backward(const UnitInput& input, double output, const UnitState& d_next) {
  const LstmGates gates(input);
  const double d_h = d_next[0];
  return lstm_gates_backward(input, output,
                             {d_h * std::tanh(gates.c), d_next[1] + d_h * gates.o * tanh_slope(gates.c)});
}

/// i and f are the weights of the input and of the past, each divided by exp(m).
struct SlstmGates {
  explicit SlstmGates(const UnitInput& input) {
    const auto [last_h, last_c, last_n, last_m] = input.last;
    const double log_i = sum_at(input, 0), forget = sum_at(input, 1);
    const double log_f = std::min(forget, 0.0) - std::log1p(std::exp(-std::abs(forget)));
    m_is_of_past = last_n != 0 && last_m - log_i + log_f > 0;
    m = m_is_of_past ? last_m + log_f : log_i;
    i = std::exp(log_i - m);
    f = std::exp(std::min(last_m - m + log_f, kLargestExponent));
    z = std::tanh(sum_at(input, 2));
    o = sigmoid(sum_at(input, 3));
    c = f * last_c + i * z;
    n = f * last_n + i;
  }
  /// Only an empty past can reach it, and must not turn into NaN.
  static constexpr double kLargestExponent = 700;
  bool m_is_of_past;
  double m, i, f, z, o, c, n;
};

UnitState slstm_forward(const UnitInput& input) {
  const SlstmGates gates(input);
  return {gates.o * gates.c / gates.n, gates.c, gates.n, gates.m};
}

UnitInput slstm_backward(const UnitInput& input, double /*output*/, const UnitState& d_next) {
  const auto [m_is_of_past, m, i, f, z, o, c, n] = SlstmGates(input);
  const double d_h = d_next[0], d_c = d_next[1] + d_h * o / n, d_n = d_next[2] - d_h * o * c / (n * n);
  double d_log_i = i * (d_c * z + d_n), d_log_f = f * (d_c * input.last[1] + d_n * input.last[2]);
  const double d_m = d_next[3] - d_log_i - d_log_f;
  (m_is_of_past ? d_log_f : d_log_i) += d_m;
  const std::array d_sums{d_log_i, d_log_f * sigmoid(-sum_at(input, 1)), d_c * i * tanh_slope(sum_at(input, 2)),
                          d_h * c / n * sigmoid_slope(sum_at(input, 3))};
  return {d_sums, d_sums, {0, d_c * f, d_n * f, d_log_f}};
}

struct GruGates {
  explicit GruGates(const UnitInput& input)
      : r(sigmoid(sum_at(input, 0))),
        z(sigmoid(sum_at(input, 1))),
        n(std::tanh(input.from_input[2] + r * input.from_state[2])) {}
  double r, z, n;
};

UnitState gru_forward(const UnitInput& input) {
  const GruGates gates(input);
  return {(1 - gates.z) * gates.n + gates.z * input.last[0]};
}

UnitInput gru_backward(const UnitInput& input, double /*output*/, const UnitState& d_next) {
  const auto [r, z, n] = GruGates(input);
  const double d_h = d_next[0], renewed = sigmoid(-sum_at(input, 1));
  const double d_n = d_h * renewed * tanh_slope(input.from_input[2] + r * input.from_state[2]);
  const double d_r = d_n * input.from_state[2] * sigmoid_slope(sum_at(input, 0));
  const double d_z = d_h * (input.last[0] - n) * z * renewed;
  return {{d_r, d_z, d_n}, {d_r, d_z, d_n * r}, {d_h * z}};
}

UnitState leaky_forward(const UnitInput& input) {
  const double h = input.last[0], rate = sigmoid(input.parameters[0]);
  return {h + rate * (std::tanh(sum_at(input, 0)) - h)};
}

UnitInput leaky_backward(const UnitInput& input, double /*output*/, const UnitState& d_next) {
  const double rate = sigmoid(input.parameters[0]), target = std::tanh(sum_at(input, 0)), d_h = d_next[0];
  const double d_sum = d_h * rate * tanh_slope(sum_at(input, 0));
  return {{d_sum}, {d_sum}, {d_h * (1 - rate)}, {d_h * (target - input.last[0]) * sigmoid_slope(input.parameters[0])}};
}

Equations clipped(Equations cell, std::string_view name) {
  cell.name = name;
  cell.clips = true;
  return cell;
}

Equations normalised(Equations cell, std::string_view name) {
  cell.name = name;
  cell.normalises = true;
  if (cell.normalises_c()) {
    cell.forward = lstm_gates_forward;
    cell.backward = lstm_gates_backward;
  }
  return cell;
}

std::vector<Equations> all_equations() {
  const Equations lstm{.name = "lstm",
                       .states = "hc",
                       .gates = 4,
                       .curves = {Curve::sigmoid, Curve::sigmoid, Curve::tanh, Curve::sigmoid},
                       .memory = LongMemory{.curve = 1, .balancing_gate = 0},
                       .forward = lstm_forward,
                       .backward = lstm_backward};
  const Equations gru{.name = "gru",
                      .gates = 3,
                      .curves = {Curve::sigmoid, Curve::sigmoid, Curve::tanh},
                      .memory = LongMemory{.curve = 1},
                      .forward = gru_forward,
                      .backward = gru_backward};
  return {
      {.name = "tanh", .curves = {Curve::tanh}, .forward = tanh_forward, .backward = tanh_backward},
      {.name = "relu", .curves = {Curve::relu}, .forward = relu_forward, .backward = relu_backward},
      lstm,
      gru,
      {.name = "leaky",
       .curves = {Curve::tanh, Curve::sigmoid},
       .memory = LongMemory{.curve = 1, .direction = -1},
       .forward = leaky_forward,
       .backward = leaky_backward},
      {.name = "slstm",
       .states = "hcnm",
       .gates = 4,
       .curves = {Curve::exponential, Curve::sigmoid, Curve::tanh, Curve::sigmoid},
       .memory = LongMemory{.curve = 1},
       .forward = slstm_forward,
       .backward = slstm_backward,
       .positive_state = 2,
       .has_ties = true},
      clipped(lstm, "clipped_lstm"),
      normalised(clipped(lstm, "norm_lstm"), "norm_lstm"),
      normalised(gru, "norm_gru"),
  };
}

}  // namespace

const Equations& equations_of(Cell cell) {
  static const std::vector<Equations> kAll = all_equations();
  const auto found = std::ranges::find(kAll, name_of(cell), &Equations::name);
  require(found != kAll.end(), "the reference has no equations for the {} cell", name_of(cell));
  return *found;
}

}  // namespace elman::reference
