#pragma once

// Between the public API, in sluice::v1, and the classes of the same names inside Sluice.

#include <array>

#include "core/base/error.hpp"
#include "core/frame/image.hpp"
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

/// Throws the public Error, with that cause.
[[noreturn]] void throw_public(const std::string& text, Cause cause);

/// Runs `action`, and throws only the public Error. `usual` is the cause of an error that states none.
template <class Action>
decltype(auto) translate_exceptions(Action&& action, Cause usual = Cause::unknown) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw v1::Error("out of memory");
  } catch (const Error& error) {
    throw_public(error.what(), error.cause() != Cause::unknown ? error.cause() : usual);
  } catch (const std::exception& error) {
    throw v1::Error(error.what());
  }
}

/// Whether this is the child of a fork that came after Sluice had started threads, which a child lacks.
bool is_forked();
/// Fails in such a child.
void use_threads();

/// The same as `translate_exceptions`, for all that needs Sluice's threads.
template <class Action>
decltype(auto) with_threads(Action&& action, Cause usual = Cause::unknown) {
  translate_exceptions(use_threads);
  return translate_exceptions(std::forward<Action>(action), usual);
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

/// Fails on any other option.
void allow_only(const v1::Options& options, const std::vector<std::string>& names);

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
  const char* format = nullptr;  ///< GStreamer's name; null, with no planes, if it came from a pipeline
  v1::ColourMatrix matrix{};
  std::vector<Plane> planes;
  std::shared_ptr<const void> owner;
};

v1::Frame to_public(const Image& image);
/// As u8 [height, width, 3]. Its rows must not be padded.
v1::Tensor to_tensor(const Image& image);

/// What a v1::Results holds.
struct Report {
  Record record;
  FrameResults results;
  std::optional<AudioWindow> window;
  std::optional<v1::Tensor> samples;
  bool non_finite = false;
  std::optional<v1::Frame> frame;
};

inline v1::Results to_public(Report report) {
  report.record.utc = std::chrono::system_clock::now();
  return v1::Access::wrap<v1::Results>(std::make_shared<const Report>(std::move(report)));
}

}  // namespace sluice::library
