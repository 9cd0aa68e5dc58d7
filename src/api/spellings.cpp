#include "api/spellings.h"

#include <initializer_list>
#include <string_view>

namespace elman::api {
namespace {

struct Field {
  std::string_view setting;
  std::string_view name = setting;
};

std::string among(std::initializer_list<Field> fields, const Setting& setting) {
  for (const Field& field : fields) {
    if (field.setting == setting.name) return with_values(std::string(field.name), setting);
  }
  return "";
}

}  // namespace

std::string as_plan_field(const Setting& setting) {
  return among(
      {{"batch", "max_batch"}, {"seq_len", "max_steps"}, {"memory", "memory_budget"}, {"kernel"}, {"precision"}},
      setting);
}

std::string as_model_field(const Setting& setting) { return among({{"precision"}}, setting); }

std::string as_streamer_field(const Setting& setting) {
  return among({{"batch"}, {"seq_len", "max_steps"}, {"cell"}, {"heads"}, {"precision"}, {"device"}}, setting);
}

std::string as_device_name(const Setting& setting) { return among({{"device"}}, setting); }

std::string as_lm_training_field(const Setting& setting) {
  return setting.name == "seq_len" ? "window" : as_training_field(setting);
}

std::string as_training_field(const Setting& setting) {
  return among({{"lr", "learning_rate"},
                {"unit"},
                {"cell"},
                {"layers"},
                {"heads"},
                {"layer_norm"},
                {"bidirectional"},
                {"precision"},
                {"dropout"},
                {"embed"},
                {"hidden"},
                {"batch"},
                {"steps"}},
               setting);
}

}  // namespace elman::api
