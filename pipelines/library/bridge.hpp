#pragma once

// Between the public API, in sluice::v1, and the classes of the same names inside Sluice.

#include <array>

#include "core/base/error.hpp"
#include "core/frame/frame.hpp"
#include "core/import/source.hpp"
#include "core/media/records/record.hpp"
#include "core/media/results/audio_results.hpp"

#define SLUICE_INTERNAL
#include "sluice/results.hpp"

namespace sluice::v1 {

/// Opens the public handles.
struct Access {
  template <class Handle>
  static Handle wrap(std::shared_ptr<const void> data) {
    Handle handle;
    handle.data_ = std::move(data);
    return handle;
  }
  template <class Data, class Handle>
  static const Data& open(const Handle& handle) {
    return *static_cast<const Data*>(handle.data_.get());
  }
  template <class View>
  static View view(void* state) {
    return View(state);
  }
};

}  // namespace sluice::v1

namespace sluice::library {

/// Runs `action`, and throws only the public Error.
template <class Action>
decltype(auto) translate_exceptions(Action&& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw v1::Error("out of memory");
  } catch (const std::exception& error) {
    throw v1::Error(error.what());
  }
}

/// Runs the app's code, which may throw anything, and throws only the internal Error.
template <class Action>
decltype(auto) call_app(std::string_view what, Action&& action) {
  try {
    return action();
  } catch (const std::exception& error) {
    fail("{}: {}", what, error.what());
  } catch (...) {
    fail("{} threw something that is not a std::exception", what);
  }
}

/// Shares the data.
v1::Tensor to_public(const Tensor& tensor, std::string name);
v1::Port to_public(const Declared& port);
/// Shares the data, and keeps its owner. Fails if the tensor is malformed.
Tensor from_public(const v1::Tensor& tensor);

/// What a v1::Frame holds.
struct Picture {
  struct Plane {
    const uint8_t* data = nullptr;
    size_t stride = 0;
    size_t bytes = 0;  ///< to the last pixel
  };

  Frame frame;
  const char* format = nullptr;  ///< GStreamer's name
  v1::ColourMatrix matrix{};
  std::vector<Plane> planes;
  std::shared_ptr<const void> owner;
};

/// What a v1::Results holds.
struct Report {
  Record record;
  FrameResults results;
  std::optional<AudioWindow> window;
  std::optional<v1::Tensor> samples;
  bool non_finite = false;
};

inline v1::Results to_public(Report report) {
  report.record.utc = std::chrono::system_clock::now();
  return v1::Access::wrap<v1::Results>(std::make_shared<const Report>(std::move(report)));
}

}  // namespace sluice::library
