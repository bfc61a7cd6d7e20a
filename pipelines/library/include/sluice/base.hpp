#pragma once

// What the rest of the C++ API shares. It needs C++17.
//
// A program built with these headers runs on every later libsluice.so.0. So the structs here never change:
// what may grow is a class that hides its data, an enumeration or an option.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define SLUICE_API __attribute__((visibility("default")))

namespace sluice::v1 {

/// What kind of thing went wrong.
enum class Cause : uint8_t {
  unknown,
  not_found,    ///< a file, a catalogue model or an address
  not_allowed,  ///< no permission, or a refused login
  cannot_read,
  cannot_write,
  no_space,
  bad_model,    ///< damaged, unsupported, or not what its description says
  bad_input,    ///< a frame, a tensor, media or results that cannot be used
  bad_setting,  ///< an option, a property, a launch line or a file of settings
  device_absent,
  device_lost,
};

/// Every failure. Its text is fit to show to a user.
class SLUICE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  ~Error() override;

  [[nodiscard]] Cause cause() const noexcept;
};

/// While this lives, the calls that its thread makes ask `should_stop` every so often: as they wait, download
/// or compile. If it says yes, the call throws. A run that has begun on a device ends first.
class Interruptible {
 public:
  SLUICE_API explicit Interruptible(std::function<bool()> should_stop);
  SLUICE_API ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

 private:
  std::shared_ptr<void> scope_;
};

/// Of the library that is loaded, such as "0.1.0".
SLUICE_API const char* version() noexcept;

/// Named and written as the elements' properties are: `{{"device", "opencl,cpu"}, {"threshold", "0.3"}}`.
using Options = std::map<std::string, std::string>;

enum class Element : uint8_t { f32, f16, bf16, f64, i8, u8, i16, u16, i32, u32, i64, u64, boolean };

/// "f32", "i64"...
SLUICE_API std::string to_string(Element element);

template <class T>
constexpr Element element_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "tensors hold numbers of up to 64 bits");
  if (std::is_same_v<T, bool>) return Element::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Element::f32 : Element::f64;
  const int doublings = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
  return static_cast<Element>(static_cast<int>(Element::i8) + 2 * doublings + (std::is_signed_v<T> ? 0 : 1));
}

using Shape = std::vector<int64_t>;

/// An input or output of a model.
struct Port {
  std::string name;
  Element element = Element::f32;
  Shape shape;  ///< -1 where a size is open
};

/// Dense, row-major data. Copies share it.
struct Tensor {
  Element element = Element::f32;
  Shape shape;
  const void* data = nullptr;
  std::shared_ptr<const void> owner{};  ///< keeps `data` alive; if null, whoever made the tensor must
  std::string name{};

  /// Takes the values, or throws if their number does not fit the shape.
  template <class T>
  static Tensor of(std::vector<T> values, Shape sizes) {
    const auto kept = std::make_shared<const std::vector<T>>(std::move(values));
    Tensor tensor{element_of<T>(), std::move(sizes), kept->data(), kept, {}};
    if (tensor.size() == kept->size()) return tensor;
    throw Error("the shape calls for " + std::to_string(tensor.size()) + " values, but there are " +
                std::to_string(kept->size()));
  }

  /// The number of elements.
  [[nodiscard]] SLUICE_API size_t size() const;

  /// Throws if the elements are of another type.
  template <class T>
  [[nodiscard]] const T* as() const {
    if (element == element_of<T>()) return static_cast<const T*>(data);
    throw Error("tensor '" + name + "' holds " + to_string(element) + ", not " + to_string(element_of<T>()));
  }
};

/// As GStreamer names them. `rgba` and `bgra` also serve where the fourth byte is unused.
enum class PixelFormat : uint8_t { gray8, rgb, bgr, rgba, bgra, i420, nv12, nv21, yuy2, uyvy, p010 };

enum class ColourMatrix : uint8_t { bt601, bt709, bt2020 };

struct Plane {
  const void* data = nullptr;
  size_t stride = 0;  ///< bytes from one row to the next; 0 if rows are not padded
};

struct Access;

/// A picture in the app's memory, which Sluice reads in place and never writes. Its `owner` is let go, on any
/// thread, once this frame, its copies and all work on them are gone.
class Frame {
 public:
  /// The planes follow each other. `stride` is that of the first; i420's other two have half of it.
  SLUICE_API Frame(PixelFormat format, int width, int height, const void* data, size_t stride = 0,
                   std::shared_ptr<const void> owner = nullptr);
  SLUICE_API Frame(PixelFormat format, int width, int height, const std::vector<Plane>& planes,
                   std::shared_ptr<const void> owner = nullptr);
  Frame(const Frame&) = default;
  Frame& operator=(const Frame&) = default;

  /// Otherwise YUV has limited range, and is BT.601 up to 576 rows and BT.709 beyond.
  [[nodiscard]] SLUICE_API Frame with_colours(ColourMatrix matrix, bool full_range) const;

  [[nodiscard]] SLUICE_API int width() const;
  [[nodiscard]] SLUICE_API int height() const;
  /// A copy, as u8 [height, width, 3].
  [[nodiscard]] SLUICE_API Tensor rgb() const;

 private:
  friend Access;
  Frame() = default;
  std::shared_ptr<const void> data_;
};

}  // namespace sluice::v1

// Sluice's own sources have other classes of these names.
#ifndef SLUICE_INTERNAL
namespace sluice {
using namespace v1;
}
#endif
