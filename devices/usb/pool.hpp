#pragma once

#include "core/runtime/device.hpp"
#include "devices/usb/sticks.hpp"

namespace sluice::usb {

/// The sticks behind one device name. A model is compiled once, so they must have the processor of the first
/// that was seen. They take whole models, and keep their streams' state.
class Pool final : public Device {
 public:
  /// An empty serial takes all.
  Pool(std::shared_ptr<Sticks> sticks, std::string serial)
      : Device({.hot_plug = true}), sticks_(std::move(sticks)), serial_(std::move(serial)) {}

  [[nodiscard]] std::string name() const override { return serial_.empty() ? "usb" : "usb:" + serial_; }
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] const Target& target() const override;
  [[nodiscard]] std::string hardware() const override;
  [[nodiscard]] int concurrency() const override;
  [[nodiscard]] std::string absence() const override;
  [[nodiscard]] uint64_t arrivals() const override;
  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override;
  /// Puts a model on the sticks, and on those that come later; fails if none takes it. Each request goes to
  /// the stick with the fewest, and to another if that one is lost. A stream with state stays on one stick.
  /// The pool and the model must outlive the result.
  [[nodiscard]] std::unique_ptr<LoadedProgram> load_model(const CompiledModel& model) const override;

  /// Those that can be used now.
  [[nodiscard]] std::vector<std::shared_ptr<Link>> links() const;
  /// Looks at the bus, and waits for that, if there are none.
  void look_if_empty() const;
  void keep_looking() const { sticks_->keep_looking(); }

 private:
  std::shared_ptr<Sticks> sticks_;
  std::string serial_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Target> target_;
};

}  // namespace sluice::usb
