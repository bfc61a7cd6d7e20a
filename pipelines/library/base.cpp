#include <algorithm>

#include "pipelines/library/bridge.hpp"

namespace sluice::library {
namespace {

static_assert(static_cast<int>(v1::Element::boolean) == static_cast<int>(last_value(Element{})));
static_assert(static_cast<int>(v1::element_of<uint16_t>()) == static_cast<int>(Element::u16));
static_assert(static_cast<int>(v1::element_of<int64_t>()) == static_cast<int>(Element::i64));

Element own_element(v1::Element element) {
  require(element <= v1::Element::boolean, "{} is not an element type", static_cast<int>(element));
  return static_cast<Element>(element);
}

/// Where one colour component lies.
struct Place {
  size_t plane = 0;
  int offset = 0;
  int pixel_stride = 1;
  int shift_x = 0;
  int shift_y = 0;
};

struct Packing {
  const char* name;
  ColourModel model;
  std::array<Place, 3> places;
  int depth = 8;  ///< more are the top bits of a little-endian word
};

/// In the order of v1::PixelFormat.
constexpr std::array kPackings{
    Packing{"GRAY8", ColourModel::grey, {}},
    Packing{"RGB", ColourModel::rgb, {{{0, 0, 3}, {0, 1, 3}, {0, 2, 3}}}},
    Packing{"BGR", ColourModel::rgb, {{{0, 2, 3}, {0, 1, 3}, {0, 0, 3}}}},
    Packing{"RGBA", ColourModel::rgb, {{{0, 0, 4}, {0, 1, 4}, {0, 2, 4}}}},
    Packing{"BGRA", ColourModel::rgb, {{{0, 2, 4}, {0, 1, 4}, {0, 0, 4}}}},
    Packing{"I420", ColourModel::yuv, {{{}, {1, 0, 1, 1, 1}, {2, 0, 1, 1, 1}}}},
    Packing{"NV12", ColourModel::yuv, {{{}, {1, 0, 2, 1, 1}, {1, 1, 2, 1, 1}}}},
    Packing{"NV21", ColourModel::yuv, {{{}, {1, 1, 2, 1, 1}, {1, 0, 2, 1, 1}}}},
    Packing{"YUY2", ColourModel::yuv, {{{0, 0, 2}, {0, 1, 4, 1}, {0, 3, 4, 1}}}},
    Packing{"UYVY", ColourModel::yuv, {{{0, 1, 2}, {0, 0, 4, 1}, {0, 2, 4, 1}}}},
    Packing{"P010_10LE", ColourModel::yuv, {{{0, 0, 2}, {1, 0, 4, 1, 1}, {1, 2, 4, 1, 1}}}, 10},
};

struct Extent {
  size_t row_bytes = 0;
  size_t rows = 0;
};

const Packing& packing_of(v1::PixelFormat format) {
  const auto index = static_cast<size_t>(format);
  require(index < kPackings.size(), "this release has no pixel format {}", index);
  return kPackings[index];
}

std::vector<Extent> extents_of(const Packing& packing, int width, int height) {
  constexpr int kMaxSide = 32768;
  require(std::min(width, height) >= 1 && std::max(width, height) <= kMaxSide,
          "a frame of {}x{} pixels: each side must be from 1 to {}", width, height, kMaxSide);
  std::vector<Extent> extents(packing.places.back().plane + 1);
  for (const Place& place : packing.places) {
    Extent& extent = extents[place.plane];
    extent.row_bytes =
        std::max<size_t>(extent.row_bytes, (((width - 1) >> place.shift_x) + 1) * place.pixel_stride);
    extent.rows = ((height - 1) >> place.shift_y) + 1;
  }
  return extents;
}

void set_colours(Picture& picture, v1::ColourMatrix matrix, bool full_range) {
  constexpr std::array<std::array<float, 2>, 3> kShares{
      {{0.299F, 0.114F}, {0.2126F, 0.0722F}, {0.2627F, 0.0593F}}};
  const auto index = static_cast<size_t>(matrix);
  require(index < kShares.size(), "this release has no colour matrix {}", index);
  picture.matrix = matrix;
  picture.frame.kr = kShares[index][0];
  picture.frame.kb = kShares[index][1];
  picture.frame.full_range = full_range;
}

Picture describe(v1::PixelFormat format, int width, int height, const std::vector<v1::Plane>& planes) {
  constexpr size_t kMaxStride = size_t{1} << 20U;
  const Packing& packing = packing_of(format);
  const std::vector<Extent> extents = extents_of(packing, width, height);
  require(planes.size() == extents.size(), "{} has {} plane(s), but {} were given", packing.name,
          extents.size(), planes.size());
  Picture picture{{.width = width, .height = height, .model = packing.model}, packing.name};
  for (size_t index = 0; index < planes.size(); ++index) {
    const auto [row_bytes, rows] = extents[index];
    const size_t stride = planes[index].stride != 0 ? planes[index].stride : row_bytes;
    require(planes[index].data != nullptr, "plane {} of the frame has no data", index);
    require(stride >= row_bytes && stride <= kMaxStride,
            "plane {} of {}x{} {} needs a stride from {} to {} bytes, not {}", index, width, height,
            packing.name, row_bytes, kMaxStride, stride);
    picture.planes.push_back(
        {static_cast<const uint8_t*>(planes[index].data), stride, stride * (rows - 1) + row_bytes});
  }
  const int word_bytes = packing.depth > 8 ? 2 : 1;
  for (size_t index = 0; index < packing.places.size(); ++index) {
    const Place& place = packing.places[index];
    const Picture::Plane& plane = picture.planes[place.plane];
    picture.frame.components[index] = {.data = plane.data + place.offset,
                                       .row_stride = static_cast<ptrdiff_t>(plane.stride),
                                       .pixel_stride = place.pixel_stride,
                                       .shift_x = place.shift_x,
                                       .shift_y = place.shift_y,
                                       .word_bytes = word_bytes,
                                       .depth = packing.depth,
                                       .bit_shift = 8 * word_bytes - packing.depth};
  }
  set_colours(picture, height > 576 ? v1::ColourMatrix::bt709 : v1::ColourMatrix::bt601,
              packing.model != ColourModel::yuv);
  return picture;
}

std::vector<v1::Plane> planes_in_a_row(v1::PixelFormat format, int width, int height, v1::Plane first) {
  std::vector<v1::Plane> planes;
  const auto* next = static_cast<const uint8_t*>(first.data);
  require(next != nullptr, "the frame has no data");
  for (const Extent& extent : extents_of(packing_of(format), width, height)) {
    const size_t given =
        format == v1::PixelFormat::i420 && !planes.empty() ? (first.stride + 1) / 2 : first.stride;
    // Of an odd width, a row of chroma is longer than one of luma.
    const size_t stride = planes.empty() && given != 0 ? given : std::max(given, extent.row_bytes);
    planes.push_back({next, stride});
    next += stride * extent.rows;
  }
  return planes;
}

}  // namespace

void allow_only(const v1::Options& options, const std::vector<std::string>& names) {
  for (const auto& [name, value] : options) {
    if (std::ranges::count(names, name) == 0)
      fail(Cause::bad_setting, "there is no option \"{}\": there are {}", name, joined(names));
  }
}

v1::Frame to_public(const Image& image) {
  return {
      v1::PixelFormat::rgb, image.width, image.height, image.pixels.get(), static_cast<size_t>(image.stride),
      image.pixels};
}

v1::Tensor to_tensor(const Image& image) {
  return {v1::Element::u8, {image.height, image.width, 3}, image.pixels.get(), image.pixels};
}

v1::Tensor to_public(const Tensor& tensor, std::string name) {
  return {static_cast<v1::Element>(tensor.element()), tensor.shape(), tensor.data(),
          std::make_shared<const Tensor>(tensor), std::move(name)};
}

v1::Port to_public(const Declared& port) {
  return {port.name, static_cast<v1::Element>(port.type.element), port.type.shape};
}

Tensor from_public(const v1::Tensor& tensor) {
  const Type type{own_element(tensor.element), tensor.shape};
  require(type.is_static(), "a tensor cannot have the shape {}", to_string(type.shape));
  check_limits(type);
  if (type.bytes() == 0) return Tensor(type);
  require(tensor.data != nullptr, "a tensor of {} has no data", to_string(type));
  return {type, {tensor.owner, static_cast<std::byte*>(const_cast<void*>(tensor.data))}};
}

}  // namespace sluice::library

namespace sluice::v1 {

using library::Picture;
using library::translate_exceptions;

const char* version() noexcept { return SLUICE_VERSION; }

std::string to_string(Element element) {
  return translate_exceptions([&] { return std::string(name_of(library::own_element(element))); });
}

size_t Tensor::size() const {
  return translate_exceptions([&] { return static_cast<size_t>(element_count(shape)); });
}

Frame::Frame(PixelFormat format, int width, int height, const void* data, size_t stride,
             std::shared_ptr<const void> owner)
    : Frame(format, width, height,
            translate_exceptions(
                [&] {
                  return library::planes_in_a_row(format, width, height, {data, stride});
                },
                sluice::Cause::bad_input),
            std::move(owner)) {}

Frame::Frame(PixelFormat format, int width, int height, const std::vector<Plane>& planes,
             std::shared_ptr<const void> owner) {
  Picture picture = translate_exceptions([&] { return library::describe(format, width, height, planes); },
                                         sluice::Cause::bad_input);
  picture.owner = std::move(owner);
  data_ = std::make_shared<const Picture>(std::move(picture));
}

Frame Frame::with_colours(ColourMatrix matrix, bool full_range) const {
  Picture picture = Access::open<Picture>(*this);
  translate_exceptions([&] { library::set_colours(picture, matrix, full_range); });
  Frame changed = *this;
  changed.data_ = std::make_shared<const Picture>(std::move(picture));
  return changed;
}

int Frame::width() const { return Access::open<Picture>(*this).frame.width; }

int Frame::height() const { return Access::open<Picture>(*this).frame.height; }

Tensor Frame::rgb() const {
  return translate_exceptions(
      [&] { return library::to_tensor(Image::of(Access::open<Picture>(*this).frame)); });
}

}  // namespace sluice::v1
