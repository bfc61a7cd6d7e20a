#include "core/media/decoders/decoder.hpp"

#include <limits>

#include "core/media/descriptions/labels/labels.hpp"
#include "pipelines/library/bridge.hpp"
#include "sluice/decoder.hpp"

namespace sluice::library {
namespace {

struct Setup {
  Description& description;
  const DecoderInputs& model;
  const std::vector<std::string>& keys;
  int classes = 0;

  [[nodiscard]] std::string full_key(const std::string& key) const {
    require(std::ranges::count(keys, key) != 0, "the key \"{}\" was not given to register_decoder", key);
    return "detect." + key;
  }
};

/// An output without one is the same for every picture.
bool has_batch_axis(const Declared& output, const DecoderInputs& model) {
  return output.type.rank() > 0 && output.type.shape[0] == model.batch;
}

struct Registration {
  std::string name;
  std::vector<std::string> keys;
  std::vector<std::string_view> key_views;
  std::function<v1::Decoder(v1::DecoderSetup&)> make;
};

class AppDecoder final : public Decoder {
 public:
  AppDecoder(const Registration& registration, Description& description, const DecoderInputs& model)
      : title_(fmt::format("decoder \"{}\"", registration.name)), model_(model) {
    Setup setup{description, model, registration.keys};
    auto view = v1::Access::view<v1::DecoderSetup>(&setup);
    try {
      decode_ = call_app(title_, [&] { return registration.make(view); });
    } catch (const Error& refusal) {
      throw Misfit(refusal.what());
    }
    require(decode_ != nullptr, "{} was made as an empty function", title_);
    classes_ = setup.classes;
  }

  [[nodiscard]] int classes() const override { return classes_; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    std::vector<v1::Tensor> parts;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Declared& port = model_.outputs[i];
      const Tensor part = has_batch_axis(port, model_) ? outputs[i].row(picture) : outputs[i];
      // The next run overwrites the data, so no owner may promise to keep it.
      parts.push_back(
          {static_cast<v1::Element>(part.element()), part.shape(), part.data(), nullptr, port.name});
    }
    auto found = v1::Access::view<v1::Detections>(&candidates);
    call_app(title_, [&] { decode_(parts, found); });
  }

 private:
  std::string title_;
  DecoderInputs model_;
  v1::Decoder decode_;
  int classes_ = 0;
};

Setup& setup_in(void* state) { return *static_cast<Setup*>(state); }

}  // namespace
}  // namespace sluice::library

namespace sluice::v1 {

using library::setup_in;
using library::translate_exceptions;

std::vector<Port> DecoderSetup::outputs() const {
  const DecoderInputs& model = setup_in(state_).model;
  std::vector<Port> ports;
  for (const Declared& output : model.outputs) {
    ports.push_back(library::to_public(output));
    if (library::has_batch_axis(output, model)) ports.back().shape[0] = 1;
  }
  return ports;
}

int DecoderSetup::width() const { return setup_in(state_).model.width; }

int DecoderSetup::height() const { return setup_in(state_).model.height; }

double DecoderSetup::number(const std::string& key, double fallback) const {
  constexpr double kMost = std::numeric_limits<double>::max();
  library::Setup& setup = setup_in(state_);
  return translate_exceptions(
      [&] { return setup.description.number(setup.full_key(key), fallback, -kMost, kMost); });
}

std::vector<double> DecoderSetup::numbers(const std::string& key, const std::vector<double>& fallback) const {
  library::Setup& setup = setup_in(state_);
  return translate_exceptions([&] {
    const std::string full = setup.full_key(key);
    return fallback.empty() && !setup.description.has(full) ? fallback
                                                            : setup.description.numbers(full, fallback);
  });
}

std::string DecoderSetup::text(const std::string& key, const std::string& fallback) const {
  library::Setup& setup = setup_in(state_);
  return translate_exceptions([&] { return setup.description.text(setup.full_key(key), fallback); });
}

void DecoderSetup::set_classes(int count) {
  if (count < 1 || count > kMaxLabels) {
    throw Error(fmt::format("there must be from 1 to {} classes, not {}", kMaxLabels, count));
  }
  setup_in(state_).classes = count;
}

float Detections::threshold() const { return static_cast<Candidates*>(state_)->threshold(); }

void Detections::add(const Box& box, float confidence, int label_id, const std::vector<Keypoint>& keypoints) {
  if (label_id < 0) throw Error(fmt::format("class numbers start at 0, so there is no class {}", label_id));
  auto& candidates = *static_cast<Candidates*>(state_);
  if (!candidates.passes(confidence)) return;
  std::vector<sluice::Keypoint> points;
  for (const auto& [x, y, sureness] : keypoints) points.push_back({x, y, sureness});
  candidates.add({{box.x, box.y, box.x + box.w, box.y + box.h}, confidence, label_id}, std::move(points));
}

void register_decoder(const std::string& name, std::function<Decoder(DecoderSetup&)> make,
                      const std::vector<std::string>& keys) {
  translate_exceptions([&] {
    require(make != nullptr, "decoder \"{}\" has an empty function to make it", name);
    const auto kept =
        std::make_shared<library::Registration>(library::Registration{name, keys, {}, std::move(make)});
    kept->key_views.assign(kept->keys.begin(), kept->keys.end());
    add_decoder_kind(
        {kept->name, kept->key_views, [kept](Description& description, const DecoderInputs& model) {
           return std::make_unique<library::AppDecoder>(*kept, description, model);
         }});
  });
}

}  // namespace sluice::v1
