#include "formats/model_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/limits.h"
#include "base/message.h"
#include "base/unicode.h"
#include "core/cell_list.h"

namespace elman {
namespace {

constexpr std::string_view kFormatKey = "elman_format";
/// Tensors under this prefix are for going on with training, and no part of the model.
constexpr std::string_view kTrainingPrefix = "training.";
constexpr Index kLongestOutput = Index{1} << 24, kLongestContext = Index{1} << 31;
/// The first format with forecasters, and with answers at each step of a series.
constexpr int kWindowedFormat = 3;
/// The first with heads and layer norm.
constexpr int kHeadsFormat = 4;

/// The oldest format that can hold the model.
int format_for(const SavedModel& model) {
  const ModelDescription& description = model.description;
  return std::max({description_of(description.form()).model_format, model.encoding.windowed() ? kWindowedFormat : 1,
                   description.heads > 1 ? kHeadsFormat : 1});
}

/// Lists the metadata once, for a Writer and for a Reader. An entry comes after all that decide whether it is there.
template <class Archive, class Saved>
void visit_metadata(Archive& archive, Saved& model, int format) {
  auto& description = model.description;
  auto& encoding = model.encoding;
  archive.choice("task", encoding.task, kTasks);
  archive.choice("architecture", description.architecture, kArchitectures);
  archive.choice("cell", description.cell, named_cells());
  archive.number("input_width", description.input);
  archive.number("hidden", description.hidden);
  archive.number("layers", description.layers);
  if (format >= kHeadsFormat) {
    archive.number("heads", description.heads);
    archive.flag("layer_norm", description.layer_norm);
  }
  archive.flag("bidirectional", description.bidirectional);
  archive.number("dropout", description.dropout);
  archive.number("recurrent_dropout", description.recurrent_dropout);
  if (archive.has("frame_statistics", encoding.series())) {
    archive.json("frame_statistics", encoding.frames);
  } else {
    archive.choice("unit", encoding.unit, kUnits);
    archive.json("vocabulary", encoding.inputs);
  }
  if (encoding.task == TaskKind::lm) return;
  if (archive.has("target_statistics", encoding.regression())) {
    archive.json("target_statistics", encoding.values);
  } else {
    archive.json("classes", encoding.outputs);
  }
  archive.text("input_column", encoding.input_column);
  archive.text("target_column", encoding.target_column);
  if (archive.has("columns", !encoding.columns.empty())) archive.json("columns", encoding.columns);
  if (encoding.windowed()) archive.number("context", encoding.window.context);
  if (encoding.task == TaskKind::forecast) {
    archive.number("horizon", encoding.window.horizon);
    archive.number("patch", encoding.window.patch);
    archive.number("season", encoding.window.season);
    archive.json("least_scales", encoding.window.least_scales);
    if (archive.has("blend", !encoding.blend.empty())) archive.json("blend", encoding.blend);
    if (archive.has("intervals", !encoding.intervals.empty())) archive.json("intervals", encoding.intervals);
  }
  if (encoding.task == TaskKind::classify) archive.number("longest_input", encoding.longest_input);
  if (encoding.task != TaskKind::seq2seq) return;
  archive.choice("target_unit", encoding.target_unit, kUnits);
  archive.flag("reverse_source", encoding.reverse_source);
  archive.number("longest_output", encoding.longest_output);
}

struct Writer {
  Metadata& metadata;

  static bool has(std::string_view /*key*/, bool present) { return present; }
  void text(std::string_view key, std::string_view value) const { metadata.emplace(key, value); }
  void flag(std::string_view key, bool value) const { text(key, value ? "true" : "false"); }
  void number(std::string_view key, auto value) const { text(key, fmt::format("{}", value)); }
  void choice(std::string_view key, auto value, const auto& /*all*/) const { text(key, name_of(value)); }
  void json(std::string_view key, const auto& value) const { text(key, value.to_json()); }
};

class Reader {
 public:
  explicit Reader(const Metadata& metadata) : metadata_(metadata) {}

  bool has(std::string_view key, bool /*present*/) const { return metadata_.contains(key); }
  void text(std::string_view key, std::string& value) const { value = at(key); }

  void flag(std::string_view key, bool& value) const {
    value = at(key) == "true";
    check(key, value || at(key) == "false");
  }

  void number(std::string_view key, auto& value) const {
    const std::string& digits = at(key);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    check(key, error == std::errc{} && end == digits.data() + digits.size() && value >= 0);
  }

  template <class Value>
  void choice(std::string_view key, Value& value, const auto& all) const {
    const auto found = std::ranges::find(all, at(key), [](Value candidate) { return name_of(candidate); });
    check(key, found != all.end());
    value = *found;
  }

  template <class Value>
  void json(std::string_view key, Value& value) const {
    value = Value::from_json(at(key));
  }

 private:
  const std::string& at(std::string_view key) const {
    const auto found = metadata_.find(key);
    require(found != metadata_.end(), "its metadata has no \"{}\"", key);
    return found->second;
  }

  void check(std::string_view key, bool sound) const { require(sound, "its \"{}\" is {}", key, excerpt(at(key))); }

  const Metadata& metadata_;
};

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

bool suits_table(const ModelDescription& description, const Encoding& encoding) {
  const WindowShape& window = encoding.window;
  const std::size_t targets = encoding.values.mean.size();
  if (encoding.columns.inputs.size() != encoding.frames.mean.size() || encoding.columns.targets.size() != targets ||
      window.context < 1 || window.context > kLongestContext) {
    return false;
  }
  if (encoding.task == TaskKind::tag) {
    return description.architecture == Architecture::hidden_recurrence ||
           description.architecture == Architecture::output_recurrence;
  }
  return encoding.task == TaskKind::forecast && description.architecture == Architecture::final_output && targets > 0 &&
         window.least_scales.by_target.size() == targets && window.patch <= window.context && window.season >= 1 &&
         window.season <= window.context && (encoding.intervals.empty() || encoding.intervals.base.size() == targets) &&
         (encoding.blend.empty() || encoding.blend.smoothing.size() == targets);
}

bool suits_task(const ModelDescription& description, const Encoding& encoding) {
  const Architecture architecture = description.architecture;
  if (encoding.task == TaskKind::classify)
    return architecture == Architecture::final_output && encoding.values.mean.size() <= 1;
  if (encoding.windowed()) return suits_table(description, encoding);
  if (encoding.regression()) return false;
  if (encoding.task == TaskKind::lm)
    return architecture == Architecture::hidden_recurrence && !description.bidirectional;
  if (encoding.task == TaskKind::tag) {
    return architecture == Architecture::hidden_recurrence || architecture == Architecture::output_recurrence;
  }
  return architecture == Architecture::encoder_decoder && encoding.outputs.specials() == Specials::sequence &&
         encoding.longest_output >= 1 && encoding.longest_output <= kLongestOutput;
}

void read_description(const Metadata& metadata, SavedModel& model) {
  const Reader reader(metadata);
  int format = 0;
  reader.number(kFormatKey, format);
  visit_metadata(reader, model, format);
  Encoding& encoding = model.encoding;
  if (encoding.task == TaskKind::lm) encoding.outputs = encoding.inputs;
  encoding.reads_ahead = model.description.bidirectional;
  require(encoding.window.patch <= kLargestWidth, "its patch is {}", encoding.window.patch);
  apply_encoding(encoding, model.description);
  require(suits_task(model.description, encoding), "its description does not suit the task {}", name_of(encoding.task));
  require(encoding.series() || encoding.inputs.size() > encoding.inputs.special_count(), "its vocabulary is empty");
  require(encoding.regression() || encoding.outputs.size() > 0, "it has no classes");
  require(format >= description_of(model.description.cell).model_format, "format {} has no {} cell", format,
          name_of(model.description.cell));
}

void take_weights(TensorFile& file, SavedModel& model) {
  for (const ParameterInfo& info : list_parameters(model.description)) {
    auto stored = file.tensors.extract(info.name);
    require(!stored.empty(), "it has no tensor {}", info.name);
    require(stored.mapped().shape == info.shape, "the shape of {} does not agree with its vocabulary and description",
            info.name);
    require(all_finite(stored.mapped().values), "{} holds a value that is not finite", info.name);
    model.weights[info.name] = std::move(stored.mapped().values);
  }
  for (const auto& entry : file.tensors) {
    require(entry.first.starts_with(kTrainingPrefix), "it has a stray tensor {}", excerpt(entry.first));
  }
}

void refuse_other_format(const std::string& path, const Metadata& metadata) {
  const auto format = metadata.find(kFormatKey);
  if (format == metadata.end()) return;
  for (int known = 1; known <= newest_model_format(); ++known) {
    if (format->second == std::to_string(known)) return;
  }
  fail(Error::Kind::unsupported,
       "{} has model format {}, and this elman reads formats up to {}; use a newer release or, if none wrote it, "
       "replace the damaged file",
       path, excerpt(format->second), newest_model_format());
}

}  // namespace

void require_storable(const ModelDescription& description, const Encoding& encoding) {
  const Message sizes = Message::any_of({{"hidden"}, {"embed"}, {"layers"}, {"max_vocabulary"}});
  Index values = 0;
  for (const ParameterInfo& info : list_parameters(description)) {
    require(info.size() <= kMostTensorValues,
            message("{} would have {} values, and the limit is {}", info.name, info.size(), kMostTensorValues)
                .remedy("lower {}", sizes));
    values += info.size();
  }
  // Whatever the device, the weights are on the host twice while they are copied to it.
  const Index bytes = 2 * values * Index{sizeof(float)};
  require(bytes <= machine_memory(),
          message("a model of {} parameters needs at least {} MiB of memory, and this machine has {}", values,
                  bytes >> 20, machine_memory() >> 20)
              .remedy("lower {}", sizes));

  // The rest of the header is small, even in a checkpoint of the deepest model.
  constexpr Index kRestOfHeader = 1 << 19;
  const Vocabulary none, &classes = encoding.task == TaskKind::lm ? none : encoding.outputs;
  Index header = kRestOfHeader;
  for (const std::string& json : {encoding.inputs.to_json(), classes.to_json()}) {
    header += std::ssize(json) + std::ranges::count(json, '"') + std::ranges::count(json, '\\');
  }
  if (header > kMostHeaderBytes) refuse_large_vocabulary(encoding.inputs.size() + classes.size());
}

int newest_model_format() {
  int newest = kHeadsFormat;
  for (const Cell cell : kCells) newest = greater(newest, description_of(cell).model_format);
  return newest;
}

TensorFile tensor_file_of(const SavedModel& model) {
  TensorFile file;
  const Writer writer{file.metadata};
  const int format = format_for(model);
  writer.number(kFormatKey, format);
  visit_metadata(writer, model, format);
  for (const ParameterInfo& info : list_parameters(model.description)) {
    const std::vector<float>& values = model.weights.at(info.name);
    if (!all_finite(values)) {
      fail(
          Error::Kind::failed,
          message("{} is no longer finite, so the model was not written", info.name).remedy("lower {}", Setting{"lr"}));
    }
    file.tensors[info.name] = {info.shape, values};
  }
  return file;
}

SavedModel model_of(TensorFile& file, const std::string& path) {
  refuse_other_format(path, file.metadata);
  if (!file.metadata.contains(kFormatKey)) {
    fail(Error::Kind::bad_input, "{} is not an elman model; give a file that `elman train` wrote", path);
  }
  SavedModel model;
  try {
    read_description(file.metadata, model);
    take_weights(file, model);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::bad_input) fail(error.kind(), message("{}: {}", path, message_of(error)));
    fail(Error::Kind::bad_input, message("{} is damaged: {}", path, message_of(error).cause())
                                     .remedy("restore it from a copy")
                                     .remedy("train it again"));
  }
  return model;
}

void save_model(const std::string& path, const SavedModel& model) { write_safetensors(path, tensor_file_of(model)); }

TensorFile read_model_file(const std::string& path) {
  // A newer format may have other types of tensor, or another checksum, so its number is judged first.
  return read_safetensors(path, [&](const Metadata& metadata) { refuse_other_format(path, metadata); });
}

SavedModel load_model(const std::string& path) {
  TensorFile file = read_model_file(path);
  return model_of(file, path);
}

}  // namespace elman
