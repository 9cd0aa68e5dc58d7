#ifndef ELMAN_ELMAN_H
#define ELMAN_ELMAN_H

// elman's C interface (C99), which later versions only add to. It has three levels:
//
//   plans       a recurrent stack and a fused loss, run on the caller's memory and stream
//   models      whole networks, loaded or trained, which take and give host data
//   streaming   a stack or a model that keeps its state from call to call
//
// Structs. One that starts with `size` can grow: zero all of it, set `size` to its sizeof, then set what you need. Zero
// is every field's default, also of fields to come. The library reads a struct only during the call that takes it.
//
// Errors. No exception leaves a function. One that fails returns a status, sets elman_last_error(), and sets a handle
// that it was to make to null. Arguments are checked before any work is queued.
//
// Handles. Each is freed by its *_destroy, in any order; null is allowed there.
//
// Threads. Any thread may call any function, and there is no global lock. Calls on one model take turns, and so do
// those on the plans of one device handle, which share its side streams: open a handle for each thread or stream that
// is to run on its own. A thread's current GPU is left as it was.

#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size,cppcoreguidelines-*): this is C.

#define ELMAN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t elman_status;
enum {
  ELMAN_OK = 0,
  ELMAN_INVALID_ARGUMENT = 1,  ///< The caller asked for something contradictory or out of range.
  ELMAN_BAD_INPUT = 2,         ///< A file or text is missing, malformed or damaged.
  ELMAN_UNSUPPORTED = 3,       ///< The request is sound, but this device or build cannot serve it.
  ELMAN_OUT_OF_MEMORY = 4,
  ELMAN_FAILED = 5  ///< The device, the system or the computation failed.
};

/// One line on this thread's latest failure, valid until its next. Empty if there has been none.
ELMAN_API const char* elman_last_error(void);

/// As in "0.1.0".
ELMAN_API const char* elman_version(void);

/// The CUDA Toolkit that this library was built with, as 1000 major + 10 minor, or zero if none. It needs the CUDA
/// runtime and cuBLAS of that major version. Asking loads neither.
ELMAN_API int32_t elman_cuda_version(void);

// ---- Devices ----

typedef struct elman_device elman_device;

/// `name` is "cpu", "cuda", "cuda:N", or "auto" for the first GPU if one can be used and else the CPU. `threads` is for
/// the CPU; zero is one for each core. The shared library loads CUDA here, when a GPU is first asked for.
ELMAN_API elman_status elman_device_open(const char* name, int32_t threads, elman_device** device);
ELMAN_API void elman_device_destroy(elman_device* device);
/// For people, as in "cuda:0 (NVIDIA H100, sm_90)". It lives as long as the handle.
ELMAN_API const char* elman_device_describe(const elman_device* device);
/// Ends the idle OpenMP threads that the calling thread keeps; its next CPU work starts new ones. Call it before
/// another thread takes over such work: GCC's OpenMP is slower for all while it has more threads than there are cores.
ELMAN_API void elman_release_threads(void);

/// The first four follow PyTorch and cuDNN: gate order (i, f, g, o) and (r, z, n), reset after the product, two biases.
/// The leaky cell is h += sigmoid(p) (tanh a - h), with one gate a, and a parameter p for each unit.
/// The sLSTM has the gates (i, f, z, o): c = sigmoid(f) c + exp(i) tanh z, n = sigmoid(f) n + exp(i), and
/// h = sigmoid(o) c / n. Its states are (h, c, n, m), where c and n are held divided by exp(m).
enum { ELMAN_TANH = 1, ELMAN_RELU = 2, ELMAN_LSTM = 3, ELMAN_GRU = 4, ELMAN_LEAKY = 5, ELMAN_SLSTM = 6 };

/// As a precision: what matrix products read; sums and the LSTM's cell state are always fp32. The CPU has only fp32,
/// and bf16 and tf32 need sm_80. As a tensor's type: how elements are stored, which is never tf32.
enum { ELMAN_FP32 = 1, ELMAN_TF32 = 2, ELMAN_BF16 = 3, ELMAN_FP16 = 4 };

/// A further precision, for streamers and loaded models on the CPU: the recurrent layers multiply integers, and states
/// stay in fp32. A matrix that 8 bits would serve badly gets more.
enum { ELMAN_INT8 = 5 };

// ---- Plans ----
//
// A plan is made once, for the largest sizes, and then run on any up to those. It holds no device memory, and may be
// made or destroyed during a CUDA graph capture, so long as its device handle is open.
//
// A run takes the caller's `stream`: a cudaStream_t of the plan's GPU, where null is the legacy default stream. It
// forks from that stream and joins it again, allocates no device memory, never waits, and can be captured. On the CPU
// `stream` must be null, and the work is done when the call returns. Equal plans and inputs give equal bits.
//
// All data is in the device's memory and belongs to the caller, who keeps it until the stream has passed the run. No
// output may overlap anything else, unless it is said to. Outputs are overwritten, never added to. The runs of one
// device handle, and launches of graphs that captured them, must follow each other on the device: use one stream, or
// order them with events. The handle, or one of its plans, must outlive them.

/// A view of [steps, rows, width] elements, of which the last axis is contiguous. A matrix has one step, and a vector
/// one row too. With null `data` the tensor is absent.
typedef struct elman_tensor {
  void* data;    ///< Aligned to an element. An input is only read.
  int64_t type;  ///< ELMAN_FP32, ELMAN_BF16 or ELMAN_FP16.
  int64_t steps, rows, width;
  int64_t step_stride, row_stride;  ///< In elements, and not negative. In an input, zero repeats the data.
} elman_tensor;

/// Memory that is laid out as [steps, rows, width].
static inline elman_tensor elman_dense(void* data, int32_t type, int64_t steps, int64_t rows, int64_t width) {
  const elman_tensor view = {data, type, steps, rows, width, rows * width, width};
  return view;
}

/// Memory that is laid out as [rows, steps, width].
static inline elman_tensor elman_batch_first(void* data, int32_t type, int64_t steps, int64_t rows, int64_t width) {
  const elman_tensor view = {data, type, steps, rows, width, width, steps * width};
  return view;
}

/// What a workspace and a saved state must be aligned to, in bytes. cudaMalloc's memory is.
enum { ELMAN_ALIGNMENT = 256 };

/// Bits that a run sets in its `status` word, and never clears, for a bad value in device memory.
enum {
  ELMAN_BAD_LENGTH = 1,  ///< It was outside 0..T, and has been read as the nearer end.
  ELMAN_BAD_TARGET = 2   ///< It was no class, and its row has been ignored.
};

/// What runs the recurrence on a GPU. By default the plan chooses.
enum {
  ELMAN_KERNEL_BLOCK = 1,
  ELMAN_KERNEL_CLUSTER = 2,
  ELMAN_KERNEL_GRID = 3,
  ELMAN_KERNEL_STEP = 4,
  /// The fastest of those that give a right answer, found by running each at the largest sizes. The choice is cached in
  /// the user's cache folder. Making such a plan allocates and waits, so not during a capture. The CPU ignores it.
  ELMAN_KERNEL_TUNE = 5
};

/// L recurrent layers in D directions. Below, G is 4 for the LSTM and sLSTM, 3 for the GRU and 1 for the others; R is
/// `projection` if there is one, and else H.
typedef struct elman_stack elman_stack;

typedef struct elman_stack_description {
  size_t size;
  int32_t cell;             ///< Required.
  int32_t precision;        ///< Required.
  int64_t input;            ///< I
  int64_t hidden;           ///< H
  int64_t projection;       ///< The LSTM's output width, if it projects.
  int64_t max_steps;        ///< The largest T.
  int64_t max_batch;        ///< The largest B.
  int32_t layers;           ///< L. Zero is one.
  int32_t bidirectional;    ///< If not zero, D is 2.
  int32_t no_bias;          ///< If not zero, the layers have no biases.
  int32_t training;         ///< If not zero, forward saves what backward needs. Whether dropout acts is up to each run.
  float dropout;            ///< On the outputs of every layer but the last.
  float recurrent_dropout;  ///< On the state where it meets weight_hh: one mask for each sequence.
  int32_t kernel;           ///< Forces one, or tunes. ELMAN_UNSUPPORTED says why if a forced one cannot run.
  int32_t streams;          ///< The most to use, the caller's included. It does not change results. Zero: as is best.
  /// The most bytes for workspace and saved state together. Backward recomputes to meet it. Zero: no limit.
  /// On a GPU, the workspace also has cuBLAS's own on top of that: 32 MiB from sm_90 on, and 16 MiB before.
  int64_t memory_budget;
  /// [L] in host memory, or null. Where not zero, that layer runs from each row's last step to its first, as the second
  /// of two directions does. Not with `bidirectional`.
  const uint8_t* reverse;
  int32_t takes_reset_states;  ///< If not zero, a run may have `reset_states`.
  int32_t gives_step_states;   ///< If not zero, a run may ask for `step_states`.
  /// If not zero, backward reads the run's `weights`, which must be as forward had them. The saved state then holds no
  /// copy of them, which is most of it for a short call, and both passes read them in place where they can.
  int32_t backward_takes_weights;
  /// If not zero, every weight and gradient of one is ELMAN_FP32, in rows that do not overlap. Unless it must save
  /// them, a CPU's plan for few steps and rows then reads them in place at any width, and has no room for copies.
  int32_t fp32_weights;
  /// If not zero, every run has `host_lengths`, which add up to at most this. For a batch that is large enough to gain
  /// by it, memory and products then follow the real steps, and not all T B.
  int64_t max_real_steps;
  /// If not zero, a long sequence in a small batch runs as chunks side by side, and in sequence if the network turns
  /// out not to forget. Results keep to the precision's limit, with other last bits.
  int64_t parallel_time;
  /// N, which divides H; zero is one. Each layer is then N recurrences of H / N units, as heads or an ensemble are: a
  /// unit's weight_hh reaches only its own group. The rows of all weights and biases go by group and then by gate, and
  /// weight_hh is [G H, H / N]. In y and the states the groups lie side by side. Not with `projection`.
  int64_t groups;
  /// If not zero, the first layer has no weight_ih and no bias_ih: x is its U x + b, with a column for each row that
  /// weight_ih would have, direction after direction. So `input` is D G H.
  int32_t gate_inputs;
  /// If not zero, an LSTM or a GRU normalises U x and W h, each over a group's G H / N values, before their biases. An
  /// LSTM's output is sigmoid(o) tanh(LN(c)). For each group, unit_parameters has the gains of U x, those of W h, and
  /// for the LSTM those of c and then c's bias: K is 10 or 6. Gate inputs are taken as they are, without their gains.
  int32_t layer_norm;
  double cell_clip;  ///< If not zero, an LSTM's c is clamped to this size. No gradient passes where it was.
} elman_stack_description;

enum {
  ELMAN_IN_PARALLEL = 1,  ///< The chunks agreed at all their borders.
  ELMAN_FELL_BACK = 2,    ///< They did not, and the pass ran again in sequence.
  ELMAN_NOT_TRIED = 3     ///< It ran in sequence, during a pause or because its forward pass did.
};

/// What parallel time did in one pass of one layer and direction. The first five fields are of the latest run.
typedef struct elman_time_record {
  int32_t outcome;         ///< Zero until a run has been long enough to fold.
  int32_t chunks;          ///< Of each row.
  int64_t repeated_steps;  ///< Over all chunks and rows.
  int64_t chain_steps;     ///< The longest chain of steps that waited for each other.
  /// Of any unit, between a chunk's two paths where they were last compared, relative to the state's size.
  float largest_difference;
  int32_t pause;  ///< If positive, so many runs will not be tried. Only this field affects a run.
  int64_t attempts, fallbacks;
} elman_time_record;

/// The states of all layers, or their gradients, at step layer * D + direction.
typedef struct elman_state {
  elman_tensor h;  ///< [L D, B, R]
  elman_tensor c;  ///< [L D, B, H], for the LSTM alone.
} elman_state;

/// Tensors may have any type and strides, whatever the precision. Steps at or past a row's length are padding: inputs
/// there are never used, and outputs are zero.
typedef struct elman_stack_run {
  size_t size;

  // Backward needs these as forward had them, with the same content.
  elman_tensor x;               ///< [T, B, I]. It gives T and B, which may be zero.
  const int32_t* lengths;       ///< [B], in any order, each from 0 to T; or null for T.
  const int64_t* wide_lengths;  ///< Instead of `lengths`.
  const uint8_t* resets;        ///< [T, B], or null. Where not zero, a new sequence starts, by default from zero.
  /// Two words, a seed and an offset below 2^40, or null for no dropout. The masks depend on these alone. Forward adds
  /// one to the offset, so each replay of a graph draws anew, and saves what it drew: backward does not read them.
  uint64_t* random;
  /// Forward's record for backward, which only reads it. With one for each forward, any number can be outstanding, and
  /// each can go backward many times, on this plan or on another with the same description and device.
  void* saved;
  size_t saved_bytes;  ///< At least elman_stack_saved_bytes().

  // Both passes take these, and they may differ between them.
  void* workspace;         ///< Free for other uses between runs.
  size_t workspace_bytes;  ///< At least elman_stack_workspace_bytes().
  uint32_t* status;        ///< Optional. One word, which gets ELMAN_BAD_LENGTH.

  // Only forward looks at these, and backward at the weights if the description says `backward_takes_weights`.
  /// An array in host memory, in PyTorch's order. For each layer, and within it each direction: weight_ih [G H, I], or
  /// [G H, D R] above the first layer; weight_hh [G H, R]; bias_ih and bias_hh [G H], unless `no_bias`; weight_hr
  /// [R, H], if it projects; and unit_parameters [K H], if each of the cell's units learns K numbers of its own.
  const elman_tensor* weights;
  size_t weight_count;
  elman_state initial;  ///< An absent part is zero.
  elman_tensor y;       ///< Output, [T, B, D R]; optional.
  elman_state final;    ///< Output, at each row's own length; optional. May be the very views that `initial` is.
  /// If not zero, promises that this plan's last run was a forward with these weights, workspace and saved state, and
  /// that none has been written since. The weights are not staged again, which is most of the cost of a single step.
  /// It is ignored on a plan's first forward, and if the last had other memory or its weights another layout.
  int64_t weights_unchanged;
  /// Instead of `initial` and `final`, for a cell with any number of states; each may be null. They are arrays in host
  /// memory of `state_count` tensors, one for each of the cell's states: h first, and then any others, [L D, B, H].
  const elman_tensor *initial_states, *final_states;
  size_t state_count;
  /// Output, or null: such an array for the states other than h after every step, as the LSTM's c. Each is optional and
  /// [T, L D B, H], with a step's rows in the order of `final`'s. The first, for h, must be absent.
  const elman_tensor* step_states;

  // Backward needs these as forward had them too.
  /// Null, or an array like `step_states` that has h as well. A direction that enters a new sequence of `resets` starts
  /// from the states here for the step that it enters; an absent one is zero. Other steps' values are never used.
  const elman_tensor* reset_states;
  /// [B] in host memory, instead of `lengths`, if the description has `max_real_steps`. They are read during the call,
  /// so a captured graph keeps them. Not with `resets`.
  const int32_t* host_lengths;
  /// If not zero, x, y and their gradients hold no padding, as in PyTorch's PackedSequence and cuDNN's packed layout: a
  /// step's real rows follow those of the step before. Describe each as if it were dense, and only its real rows are
  /// reached. It needs `host_lengths` with the longest first, and no `step_states`.
  int64_t packed;
  /// For `parallel_time`: [L D, 2], each layer and direction's forward and backward pass; or null. Zero them once, and
  /// give the same ones to every run: without them, a network that never forgets pays for a failed attempt each time.
  elman_time_record* time_records;
} elman_stack_run;

/// Each has the shape of what it is the gradient of. An absent input is zero, and an absent output is not computed.
typedef struct elman_stack_gradients {
  size_t size;
  elman_tensor d_y;               ///< Input.
  elman_state d_final;            ///< Input.
  elman_tensor d_x;               ///< Output.
  elman_state d_initial;          ///< Output.
  const elman_tensor* d_weights;  ///< Outputs, as `weights`; or null.
  size_t d_weight_count;
  /// Instead of `d_final` and `d_initial`, as the run's `final_states` and `initial_states`.
  const elman_tensor *d_final_states, *d_initial_states;
  size_t state_count;
  const elman_tensor* d_step_states;   ///< Inputs, or null: `state_count` of them.
  const elman_tensor* d_reset_states;  ///< Outputs, likewise. They are zero at the steps whose values were not used.
} elman_stack_gradients;

ELMAN_API elman_status elman_stack_create(elman_device* device, const elman_stack_description* description,
                                          elman_stack** stack);
ELMAN_API void elman_stack_destroy(elman_stack* stack);
/// Both are for the largest T and B. Nothing is saved unless the description says `training`.
ELMAN_API size_t elman_stack_workspace_bytes(const elman_stack* stack);
ELMAN_API size_t elman_stack_saved_bytes(const elman_stack* stack);
/// For people: which kernels were chosen, and why. It lives as long as the handle.
ELMAN_API const char* elman_stack_describe(const elman_stack* stack);
ELMAN_API elman_status elman_stack_forward(elman_stack* stack, const elman_stack_run* run, void* stream);
ELMAN_API elman_status elman_stack_backward(elman_stack* stack, const elman_stack_run* run,
                                            const elman_stack_gradients* gradients, void* stream);

/// A projection of N rows onto V classes, softmax, negative log-likelihood and their gradients, in one run that never
/// holds all N V logits.
typedef struct elman_loss elman_loss;

typedef struct elman_loss_description {
  size_t size;
  int64_t precision;  ///< Required.
  int64_t max_rows;   ///< The largest N.
  int64_t width;      ///< K
  int64_t classes;    ///< V
} elman_loss_description;

/// Over the rows that are not ignored. The mean loss is sum / weight.
typedef struct elman_loss_totals {
  double sum;     ///< Of row weight times loss.
  double weight;  ///< Of the row weights, or the number of rows if there are none.
} elman_loss_totals;

enum { ELMAN_MEAN = 0, ELMAN_SUM = 1 };

/// A row's loss is (1 - label_smoothing) * -log p[target] + label_smoothing * the mean over classes of -log p. An
/// ignored row adds nothing, whatever `hidden` holds there; if all are ignored, the totals and gradients are zero.
typedef struct elman_loss_run {
  size_t size;
  /// [N, K], or [T, B, K] with evenly spaced rows. ELMAN_BF16 or ELMAN_FP16 in that precision, and else ELMAN_FP32.
  elman_tensor hidden;
  elman_tensor weight;       ///< [V, K], ELMAN_FP32. The rows of these two must not overlap.
  const float* bias;         ///< [V], or null. May hold -infinity to rule a class out.
  const int32_t* targets;    ///< [N]
  const float* row_weights;  ///< [N], or null for ones. With ELMAN_SUM, the gradients of N separate losses go here.
  int32_t has_ignore_index;  ///< If zero, the target that is ignored is -100.
  int32_t ignore_index;
  float label_smoothing;
  int32_t reduction;            ///< Whether the gradients are of the mean or of the sum.
  const float* gradient_scale;  ///< One value that multiplies the gradients, or null.

  elman_loss_totals* totals;  ///< Output; required.
  float* row_losses;          ///< Output, [N], times the row weights; optional.
  int32_t* predictions;       ///< Output, [N]: each row's likeliest class, or -1 if it is ignored; optional.
  /// Outputs, with the shapes and types of their inputs. One that is left null is not computed. `d_bias` needs `bias`.
  elman_tensor d_hidden;
  elman_tensor d_weight;
  float* d_bias;
  uint32_t* status;  ///< Optional. One word, which gets ELMAN_BAD_TARGET.

  void* workspace;         ///< Free for other uses between runs.
  size_t workspace_bytes;  ///< At least elman_loss_workspace_bytes().
} elman_loss_run;

ELMAN_API elman_status elman_loss_create(elman_device* device, const elman_loss_description* description,
                                         elman_loss** loss);
ELMAN_API void elman_loss_destroy(elman_loss* loss);
ELMAN_API size_t elman_loss_workspace_bytes(const elman_loss* loss);
ELMAN_API elman_status elman_loss_compute(elman_loss* loss, const elman_loss_run* run, void* stream);

// ---- Models ----
//
// Everything here is in host memory, and each call waits for its result, on a stream that the model owns. What a call
// gives by pointer belongs to the model, and lasts until the model's next encode, predict or generate.

typedef struct elman_model elman_model;

enum { ELMAN_LM = 1, ELMAN_TAG = 2, ELMAN_CLASSIFY = 3, ELMAN_SEQ2SEQ = 4, ELMAN_FORECAST = 5 };

/// A model's two vocabularies: the tokens that it reads, and the classes or tokens that it writes.
enum { ELMAN_INPUTS = 0, ELMAN_OUTPUTS = 1 };

/// UTF-8, or any bytes for a model that reads bytes. It need not end with a zero; those that the library gives do.
typedef struct elman_text {
  const char* data;
  size_t bytes;
} elman_text;

typedef struct elman_model_info {
  size_t size;
  int64_t task;
  int64_t vocabulary;        ///< How many input tokens there are. Zero: the model reads series.
  int64_t frame_width;       ///< I, the numbers at each step of a series. Zero: the model reads text.
  int64_t classes;           ///< V. Zero: a regression.
  int64_t numbers;           ///< How many a regression gives at a step. A forecaster's are its frames' first columns.
  int64_t context, horizon;  ///< The steps that a forecaster reads and gives. Zero for other models.
} elman_model_info;

/// One input and, for training, its answer. In an array, each `size` is also the distance to the next. Texts are
/// prepared as a file's are: accents composed, and white space around them dropped. Bytes that are not UTF-8 stay as
/// they are.
typedef struct elman_example {
  size_t size;
  elman_text input;     ///< A tagger's words are separated by white space.
  const float* frames;  ///< Instead of `input`, a series: [steps, frame_width], in the data's own units.
  int64_t steps, frame_width;
  elman_text target;  ///< A label, a target sequence, or a tag for each word, separated by white space.
  double value;       ///< Instead of `target`, in a regression.
  /// For a tagger, instead of `input` and `target`: `word_count` words and tags, which may hold white space.
  const elman_text *words, *tags;
  size_t word_count;
  /// Instead of `frames`, for values that float would round, such as times. In both, last frames of NaN are padding.
  const double* double_frames;
  /// For a tagger of series, in a regression: [steps, step_value_width]. Otherwise it takes `word_count` `tags`, one
  /// for each step. For it and a forecaster NaN is never padding, but a gap; so is an empty tag.
  const double* step_values;
  int64_t step_value_width;
} elman_example;

/// How a prediction is made. The first two are for seq2seq.
typedef struct elman_decoding {
  size_t size;
  int64_t beam;        ///< Zero or one is greedy search.
  int64_t max_length;  ///< In tokens. Zero: as the training data set it.
  /// Optional. Once another thread or a signal handler makes this not zero, the call ends with ELMAN_FAILED after the
  /// batch or step that it is in.
  const volatile int32_t* stop;
  int64_t interval;  ///< If not zero, each number of a forecast is followed by the two ends of its 80% interval.
} elman_decoding;

typedef struct elman_generation {
  size_t size;
  elman_text prompt;   ///< May be empty.
  int64_t length;      ///< Tokens to add.
  double temperature;  ///< One samples the model's own distribution; zero takes the likeliest token.
  int64_t top_k;       ///< Only so many of the likeliest tokens can be drawn. Zero: all.
  uint64_t seed;
  const volatile int32_t* stop;  ///< As in elman_decoding.
} elman_generation;

/// B sequences of up to T steps, as numbers.
typedef struct elman_batch {
  size_t size;
  int64_t rows, steps;     ///< B and T.
  const int32_t* tokens;   ///< [B, T], for a model that reads text.
  const float* frames;     ///< [B, T, I], in the data's own units, for one that reads series.
  const int32_t* lengths;  ///< [B], each from 0 to T, or null for T. Padding is never used.
  /// [B, target_steps], for seq2seq: the output so far, which the decoder reads after its begin token.
  const int32_t* targets;
  int64_t target_steps;
  const double* double_frames;  ///< Instead of `frames`, for values that float would round.
} elman_batch;

/// Reads a file that `elman train` or elman_model_save wrote. A `precision` of zero is the device's default: bf16 from
/// sm_80 on, fp16 on sm_75 and fp32 on the CPU. It may be ELMAN_INT8.
ELMAN_API elman_status elman_model_load(elman_device* device, const char* path, int32_t precision, elman_model** model);
/// Replaces `path` in one step, or leaves it alone.
ELMAN_API elman_status elman_model_save(elman_model* model, const char* path);
ELMAN_API void elman_model_destroy(elman_model* model);
/// Fills `info`, whose `size` the caller has set.
ELMAN_API elman_status elman_model_inspect(const elman_model* model, elman_model_info* info);

/// The spelling of an id of ELMAN_INPUTS or ELMAN_OUTPUTS. It lives as long as the handle.
ELMAN_API elman_status elman_model_token(const elman_model* model, int32_t side, int32_t id, elman_text* token);
/// Turns an input, or an example's target, into the ids that the model would be given for it.
ELMAN_API elman_status elman_model_encode(elman_model* model, int32_t side, elman_text text, const int32_t** ids,
                                          size_t* count);
/// The same for an example's input, which may be a tagger's `words`.
ELMAN_API elman_status elman_model_encode_example(elman_model* model, const elman_example* example, const int32_t** ids,
                                                  size_t* count);

/// Gives a text for each of `count` examples: a label, a number, a target sequence, or tags separated by tabs.
/// A forecast is [horizon, numbers], and a tagger's regression [steps, numbers], with tabs between the numbers.
/// A blank input gives an empty text, and an output that is not finite ELMAN_FAILED. `decoding` may be null. Not for a
/// language model.
ELMAN_API elman_status elman_model_predict(elman_model* model, const elman_example* examples, size_t count,
                                           const elman_decoding* decoding, elman_text* outputs);
/// Gives the prompt and what a language model adds to it.
ELMAN_API elman_status elman_model_generate(elman_model* model, const elman_generation* generation, elman_text* text);
/// Fills the caller's `logits`, of exactly `count` numbers: [B, T, V] for lm and tag, zero in padding; [B, V] for
/// classify, or [B] values for a regression; [B, target_steps + 1, V] for seq2seq. Each row starts from a zero state.
/// A tagger's regression gives [B, T, numbers]. Not for a forecaster.
ELMAN_API elman_status elman_model_logits(elman_model* model, const elman_batch* batch, float* logits, size_t count);

// ---- Streaming ----
//
// A streamer is a recurrent stack that has laid out its own copy of the weights, and keeps each row's state from call
// to call. However a sequence is divided into calls, the outputs are those of one call: on the CPU bit for bit.
//
// It and a model's stream serve one thread at a time, and never make one wait: a call that comes during another fails.
// On the CPU, with a device of one thread, no call that succeeds takes a lock, makes a system call or, up to
// `max_steps`, allocates. So an audio callback may run a streamer, and read, set or reset its state.

typedef struct elman_streamer elman_streamer;

enum { ELMAN_ALL_ROWS = -1 };

/// A tensor in host memory, under the name that torch.nn's layers or cells give it: "weight_ih_l0",
/// "bias_hh_l1_reverse", "weight_hh". A matrix has one step, and a bias one row too. Layer norm's are
/// "unit_parameters_l0", or its parts "gain_ih_l0", "gain_hh_l0", "gain_c_l0" and "bias_c_l0".
typedef struct elman_weight {
  const char* name;
  elman_tensor tensor;
} elman_weight;

/// The weights' names and shapes give the sizes, the layers, the directions, layer norm and most cells. Four gates are
/// an LSTM's unless `cell` says otherwise. A model file of elman's own needs neither `cell` nor `heads`.
typedef struct elman_streamer_description {
  size_t size;
  const elman_weight* weights;  ///< In any order. Those with other names are passed over.
  size_t weight_count;
  const char* path;    ///< Instead of `weights`: any safetensors file.
  const char* prefix;  ///< Optional: what comes before the names, as "encoder.lstm.".
  int32_t cell;        ///< Needed for ELMAN_TANH, ELMAN_RELU and ELMAN_SLSTM.
  int32_t precision;   ///< As for elman_model_load.
  int64_t batch;       ///< B. Zero is one.
  int64_t max_steps;   ///< Memory for calls of up to so many steps is taken now. Longer ones are served too.
  int64_t heads;       ///< N, if weight_hh is [G H, H / N]. Zero leaves it to the shapes and a `cell` of several gates.
  double cell_clip;    ///< As a stack's. No weight shows it.
} elman_streamer_description;

typedef struct elman_streamer_info {
  size_t size;
  int64_t cell, precision;
  int64_t input, hidden, output;  ///< I, H and R.
  int64_t layers, directions;     ///< L and D.
  int64_t states;                 ///< How many the cell has: h, and any others such as the LSTM's c.
  int64_t batch;
  int64_t heads, layer_norm;
} elman_streamer_info;

/// Every row starts from a zero state. ELMAN_BAD_INPUT names a weight that is missing, misshapen or not finite.
ELMAN_API elman_status elman_streamer_create(elman_device* device, const elman_streamer_description* description,
                                             elman_streamer** streamer);
ELMAN_API void elman_streamer_destroy(elman_streamer* streamer);
/// Fills `info`, whose `size` the caller has set.
ELMAN_API elman_status elman_streamer_inspect(const elman_streamer* streamer, elman_streamer_info* info);
/// For people: what each layer runs on. It lives as long as the handle.
ELMAN_API const char* elman_streamer_describe(const elman_streamer* streamer);

/// Takes the dense x, [steps, B, I], and waits for y, [steps, B, D R], which is optional and must not overlap x.
/// `lengths` is [B] in host memory, or null for `steps`. Past a row's length x is not used and y is zero, so a row of
/// length zero keeps its state.
///
/// With two directions each call is a whole sequence: a row starts from zero, unless its state was set since it last
/// ran. On a GPU, x and y may each be in host or device memory. The latter is used after the legacy default stream's
/// work.
ELMAN_API elman_status elman_streamer_run(elman_streamer* streamer, const float* x, int64_t steps,
                                          const int32_t* lengths, float* y);
/// The same on device memory, in the order of `stream` as for a plan's run, and without waiting. It cannot be captured.
ELMAN_API elman_status elman_streamer_queue(elman_streamer* streamer, const float* x, int64_t steps,
                                            const int32_t* lengths, float* y, void* stream);

/// `which` is 0 for h, whose width is R, and counts on through the cell's other states, whose width is H. `values` has
/// exactly `count` numbers in host memory: [L D, width] for one row, or [L D, B, width] for ELMAN_ALL_ROWS.
ELMAN_API elman_status elman_streamer_get_state(elman_streamer* streamer, int32_t which, int64_t row, float* values,
                                                size_t count);
ELMAN_API elman_status elman_streamer_set_state(elman_streamer* streamer, int32_t which, int64_t row,
                                                const float* values, size_t count);
/// Zeroes every state of a row, or of ELMAN_ALL_ROWS.
ELMAN_API elman_status elman_streamer_reset(elman_streamer* streamer, int64_t row);

/// A language model, tagger or classifier of one direction, on `batch` rows that come a piece at a time. It has its own
/// copy of the weights, in the model's precision. Unlike a streamer's, its calls allocate.
typedef struct elman_model_stream elman_model_stream;

ELMAN_API elman_status elman_model_stream_create(elman_model* model, int64_t batch, elman_model_stream** stream);
ELMAN_API void elman_model_stream_destroy(elman_model_stream* stream);
/// The ids of a piece of text that ends between two tokens, which is neither trimmed nor cut. They last until the next
/// such call.
ELMAN_API elman_status elman_model_stream_encode(elman_model_stream* stream, elman_text text, const int32_t** ids,
                                                 size_t* count);
/// As elman_model_logits, but each row goes on from where it was. A classifier's are for all that the row has read.
ELMAN_API elman_status elman_model_stream_logits(elman_model_stream* stream, const elman_batch* batch, float* logits,
                                                 size_t count);
/// Makes a row, or ELMAN_ALL_ROWS, start anew.
ELMAN_API elman_status elman_model_stream_reset(elman_model_stream* stream, int64_t row);

// ---- Training ----

/// What a text's tokens are.
enum { ELMAN_CHARACTERS = 1, ELMAN_WORDS = 2, ELMAN_BYTES = 3 };

/// Made by the library, so later versions may add to it.
typedef struct elman_progress {
  int64_t step,
      steps;    ///< The step that has just ended, from 1, and how many are planned, or zero under a time limit alone.
  double loss;  ///< The mean over its batch: in nats, or a standardised squared error.
  double validation_loss;        ///< NaN unless the model was validated after this step.
  double seconds, seconds_left;  ///< Since this call's first step began, and to its last at the pace so far.
} elman_progress;

/// Adam, with a clipped gradient and a rate that decays to zero. Whatever is zero is chosen to suit the data, as
/// `elman train` chooses it.
typedef struct elman_training {
  size_t size;
  int32_t task;        ///< Required.
  int32_t regression;  ///< If not zero, a classifier learns the examples' `value`.
  int32_t unit;        ///< A tagger always reads words.
  int32_t cell;
  int32_t layers;
  int32_t bidirectional;  ///< Not for a language model.
  int32_t precision;      ///< The model keeps it for later calls.
  int32_t has_dropout;    ///< If zero, `dropout` is chosen too.
  float dropout;
  float learning_rate;
  int64_t embed, hidden;  ///< The widths of a token's vector and of a layer.
  int64_t batch;          ///< Examples at each step; for a language model, stretches of the text.
  int64_t window;         ///< For a language model: the tokens that each step takes from a stretch.
  int64_t steps;
  uint64_t seed;  ///< With the same device and data, it gives the same model.

  const elman_example* examples;  ///< For a language model, their inputs are joined into one text.
  size_t example_count;
  const elman_example* validation;  ///< Optional. If it is given, the model that did best on it is kept.
  size_t validation_count;
  /// Optional. It is called on the calling thread after each step, and returns zero to go on. Anything else ends the
  /// training within a few steps. The model is then the best of those validated, the last included, or without
  /// validation the last.
  int32_t (*observe)(void* context, const elman_progress* progress);
  void* context;

  int64_t heads;       ///< Each layer's units are divided among so many recurrences. Zero is one.
  int64_t layer_norm;  ///< If not zero, an LSTM or GRU is layer-normalised.
} elman_training;

/// Learns a vocabulary and a new model from the examples. ELMAN_FAILED says where, if training diverges.
ELMAN_API elman_status elman_model_train(elman_device* device, const elman_training* training, elman_model** model);

/// An option of `elman train`, named with underscores and without the dashes before it, and with its value as the
/// program takes it: {"seq_len", "64"}, {"train", "corpus.txt"}. A flag is "true" or "false".
typedef struct elman_option {
  const char *name, *value;
} elman_option;

/// What an option's value stands for. The last is a column's name or number, or a size such as "512M".
enum { ELMAN_FLAG = 1, ELMAN_INTEGER = 2, ELMAN_REAL = 3, ELMAN_TEXT = 4, ELMAN_PATH = 5, ELMAN_TEXT_OR_INTEGER = 6 };

/// Its texts live as long as the library is loaded.
typedef struct elman_option_info {
  size_t size;
  const char* name;
  int64_t type;
  const char* placeholder;  ///< Stands for the value in a help text: "FILE", or choices such as "best|last".
  const char* help;
} elman_option_info;

/// Fills `info`, whose `size` the caller has set, for a task's option of this index, from 0. Past the last, `name` is
/// null.
ELMAN_API elman_status elman_option_inspect(int32_t task, size_t index, elman_option_info* info);

/// The kinds of a run's notes.
enum {
  ELMAN_STATUS = 1,   ///< What it is doing, or has done.
  ELMAN_WARNING = 2,  ///< What it had to infer or leave out, or could not do.
  ELMAN_FATAL = 3     ///< Why one of several ranks is about to end them all, and this process.
};

typedef struct elman_outcome {
  size_t size;
  int64_t steps;        ///< All that the run has taken, also before it was resumed.
  int64_t kept_step;    ///< After which the model's weights were taken.
  int64_t interrupted;  ///< If not zero, the run has not finished. With "out" it has left a checkpoint.
  double loss;          ///< A mean over the latest steps.
} elman_outcome;

/// A whole run of `elman train`, with all of its options and their defaults, except that there is no default for "out".
/// It writes only the files that "out", "log" and "report" name, and with "tune" the cache of kernels.
typedef struct elman_run {
  size_t size;
  int64_t task;                 ///< Required.
  const elman_option* options;  ///< Of two with one name, the later counts.
  size_t option_count;
  const elman_example* examples;  ///< Instead of the option "train".
  size_t example_count;
  const elman_example* validation;  ///< Instead of the option "valid".
  size_t validation_count;

  // All that follows is optional. The functions are called on the calling thread.

  /// Gets each line that the program would write to standard error, other than its progress. Only rank 0 gives any.
  void (*note)(void* context, int32_t kind, const char* line);
  /// Is called when the data is read, before any file is changed. From then on there is work to lose.
  void (*begin)(void* context);
  /// As in elman_training: if it ends the training, the run has finished. Among several ranks it interrupts them all.
  int32_t (*observe)(void* context, const elman_progress* progress);
  void* context;
  /// Once another thread or a signal handler makes this not zero, the run is interrupted after the step that it is in.
  /// The call succeeds, with the model so far. If it is set by the time that `begin` returns, the call ends with
  /// ELMAN_FAILED, and has written nothing.
  const volatile int32_t* stop;
  elman_outcome* outcome;  ///< Output. The caller sets its `size`.
} elman_run;

/// Trains on the device that the options name, and gives the model there. Errors name options as `options` does.
///
/// A process that mpirun started as one of several joins the others as a rank, unless "alone" is given. The library
/// then starts MPI itself and ends it at exit, and a failure ends every rank's process, since the others would wait for
/// ever. All ranks must make the same calls, one at a time.
ELMAN_API elman_status elman_train(const elman_run* run, elman_model** model);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size,cppcoreguidelines-*)

#endif
