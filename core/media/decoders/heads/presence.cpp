// A landmark model gives points for any picture. Some also say whether their subject is there at all.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/media/decoders/heads/head_table.hpp"
#include "core/media/decoders/value_checks.hpp"

namespace sluice {
namespace {

class PresenceHead final : public Head {
 public:
  PresenceHead(const HeadTable& table, Heads others) : others_(std::move(others)) {
    table.allow_only({"output", "name", "activation", "threshold"});
    const DecoderInputs& model = table.inputs.model;
    output_ = table.output();
    if (!table.sizes_of(output_).empty()) model.misfit(output_, "one number a picture");
    name_ = table.name("presence");
    is_logit_ = table.has_logits();
    threshold_ = table.threshold(0.5);
    remedy_ = fmt::format("{}\nactivation = \"sigmoid\"", table.heading());
  }

  void read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const override {
    const float presence = presence_in(outputs, picture);
    if (!std::isfinite(presence)) {
      findings.non_finite = true;
      return;
    }
    findings.attributes.push_back({.name = name_, .kind = Attribute::Kind::vector, .values = {presence}});
    if (presence < threshold_) {
      findings.voids_keypoints = sampling.warp.has_value();
      return;
    }
    for (const auto& head : others_) head->read(outputs, picture, sampling, findings);
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    const float presence = presence_in(outputs, picture);
    if (std::isfinite(presence) && !is_probability(presence))
      throw Contradiction(fmt::format("it gave {} as a probability", presence), {remedy_});
    return presence >= threshold_ &&
           std::ranges::all_of(others_, [&](const auto& head) { return head->check(outputs, picture); });
  }

  [[nodiscard]] SharedList<ClassName> classes() const override {
    std::vector<ClassName> all;
    for (const auto& head : others_) {
      const SharedList<ClassName> given = head->classes();
      all.insert(all.end(), given->begin(), given->end());
    }
    return share(std::move(all));
  }

 private:
  [[nodiscard]] float presence_in(Tensors outputs, int picture) const {
    const float value = OutputValues(outputs[output_], picture)[0];
    return is_logit_ && std::isfinite(value) ? sigmoid(value) : value;
  }

  Heads others_;
  size_t output_ = 0;
  std::string name_;
  bool is_logit_ = false;
  float threshold_ = 0;
  std::string remedy_;
};

}  // namespace

std::unique_ptr<const Head> presence_head(const HeadTable& table, Heads others) {
  return std::make_unique<PresenceHead>(table, std::move(others));
}

}  // namespace sluice
