#include "elements/pictures/picture_file.hpp"

#include <gdk-pixbuf/gdk-pixbuf.h>

#include <cstring>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "elements/pictures/picture_syntax.hpp"
#include "elements/pictures/transparency.hpp"

namespace sluice {
namespace {

struct Unreference {
  void operator()(void* object) const { g_object_unref(object); }
};

template <class Object>
using ObjectPtr = std::unique_ptr<Object, Unreference>;

/// 16384 x 16384. A file of a few bytes can claim any size.
constexpr int64_t kMostPixels = 1 << 28;

void limit_size(GdkPixbufLoader* loader, int width, int height, int64_t* pixels) {
  *pixels = int64_t{width} * height;
  if (*pixels > kMostPixels) gdk_pixbuf_loader_set_size(loader, 0, 0);  // stops the decoder
}

ObjectPtr<GdkPixbufLoader> load(std::string_view bytes, const std::string& type) {
  g_autoptr(GError) error = nullptr;
  ObjectPtr<GdkPixbufLoader> loader(gdk_pixbuf_loader_new_with_mime_type(type.c_str(), &error));
  if (!loader) fail("gdk-pixbuf's loader for {} is not installed: {}.", type, error->message);
  int64_t pixels = 0;
  g_signal_connect(loader.get(), "size-prepared", G_CALLBACK(limit_size), &pixels);
  // A write that fails closes the loader.
  const bool loaded = gdk_pixbuf_loader_write(loader.get(), reinterpret_cast<const guchar*>(bytes.data()),
                                              bytes.size(), &error) != FALSE &&
                      gdk_pixbuf_loader_close(loader.get(), &error) != FALSE;
  const std::string reason = error != nullptr ? error->message : "the decoder gave no reason";
  require(pixels <= kMostPixels, "The picture has {} pixels, and the limit is {}.", pixels, kMostPixels);
  require(loaded && gdk_pixbuf_loader_get_pixbuf(loader.get()) != nullptr,
          "The picture is cut short, damaged or of a kind that gdk-pixbuf does not read: {}.", reason);
  return loader;
}

/// libtiff multiplies colours by their alpha, but not grey, and gdk-pixbuf passes on what it gets.
bool may_be_premultiplied(const GdkPixbuf* rgba) {
  const uint8_t* pixels = gdk_pixbuf_read_pixels(rgba);
  for (const uint8_t* end = pixels + gdk_pixbuf_get_byte_length(rgba); pixels < end; pixels += 4) {
    if (std::max({pixels[0], pixels[1], pixels[2]}) > pixels[3]) return false;
  }
  return true;
}

/// Changes the pixels of `pixbuf`, and may share them.
Image picture_of(GdkPixbuf* pixbuf, std::string_view bytes, const std::string& type) {
  require(pixbuf != nullptr, "A frame of the animation is damaged.");
  const int width = gdk_pixbuf_get_width(pixbuf);
  const int height = gdk_pixbuf_get_height(pixbuf);
  const int channels = gdk_pixbuf_get_n_channels(pixbuf);
  const ptrdiff_t stride = gdk_pixbuf_get_rowstride(pixbuf);
  uint8_t* pixels = gdk_pixbuf_get_pixels(pixbuf);
  if (channels == 4) {
    flatten_rgba(pixels, width, height, stride, type == "image/tiff" && may_be_premultiplied(pixbuf));
    for (ptrdiff_t y = 0; y < height; ++y) {
      for (ptrdiff_t x = 0; x < width; ++x)
        std::memmove(pixels + y * stride + 3 * x, pixels + y * stride + 4 * x, 3);
    }
  }
  Image picture{
      width, height, stride, {std::shared_ptr<GdkPixbuf>(g_object_ref(pixbuf), g_object_unref), pixels}};
  // For a TIFF this is what is left to do, since libtiff does some of it.
  const char* option = gdk_pixbuf_get_option(pixbuf, "orientation");
  const auto left = orientation_of_number(option != nullptr ? g_ascii_strtoull(option, nullptr, 10) : 0);
  picture.orientation = exif_orientation(bytes).value_or(left.value_or(Orientation::upright));
  return picture;
}

}  // namespace

void decode_picture(std::string_view bytes, const std::string& type,
                    const std::function<bool(Image, int)>& take) {
  require(!picture_is_cut(bytes), "A picture is cut short after {} bytes.", bytes.size());
  const size_t frames = animation_frames(bytes);
  // Its loader gives the first frame twice, and never the last.
  require(frames <= 1 || type != "image/webp",
          "An animated WebP cannot be read: save it as a GIF or a video.");
  const ObjectPtr<GdkPixbufLoader> loader = load(bytes, type);
  if (frames <= 1) {
    take(picture_of(gdk_pixbuf_loader_get_pixbuf(loader.get()), bytes, type), 0);
    return;
  }
  G_GNUC_BEGIN_IGNORE_DEPRECATIONS  // an animation can be stepped only with GLib's old type of time
      GTimeVal time{};
  const ObjectPtr<GdkPixbufAnimationIter> position(
      gdk_pixbuf_animation_get_iter(gdk_pixbuf_loader_get_animation(loader.get()), &time));
  for (size_t frame = 0; frame < frames; ++frame) {
    // The next frame is drawn over this one.
    const ObjectPtr<GdkPixbuf> copy(gdk_pixbuf_copy(gdk_pixbuf_animation_iter_get_pixbuf(position.get())));
    const int milliseconds = std::max(gdk_pixbuf_animation_iter_get_delay_time(position.get()), 1);
    if (!take(picture_of(copy.get(), bytes, type), milliseconds)) return;
    g_time_val_add(&time, milliseconds * 1000L);
    gdk_pixbuf_animation_iter_advance(position.get(), &time);
  }
  G_GNUC_END_IGNORE_DEPRECATIONS
}

Image read_picture(const std::string& path) {
  const std::string bytes = read_file(path, kMostPictureBytes);
  const std::optional<std::string> type = picture_type(bytes);
  require(type.has_value(), Cause::bad_input, "{} is not a JPEG, PNG, TIFF, BMP, WebP or GIF", path);
  Image first;
  try {
    decode_picture(bytes, *type, [&](Image image, int /*milliseconds*/) {
      first = std::move(image);
      return false;
    });
  } catch (const Error& error) {
    fail(Cause::bad_input, "{}: {}", path, error.what());
  }
  return first;
}

std::string encode_picture(const Image& image, const std::string& type) {
  const ObjectPtr<GdkPixbuf> pixbuf(
      gdk_pixbuf_new_from_data(image.pixels.get(), GDK_COLORSPACE_RGB, FALSE, 8, image.width, image.height,
                               static_cast<int>(image.stride), nullptr, nullptr));
  g_autoptr(GError) error = nullptr;
  g_autofree gchar* bytes = nullptr;
  gsize size = 0;
  const bool jpeg = type == "image/jpeg";
  if (gdk_pixbuf_save_to_buffer(pixbuf.get(), &bytes, &size, jpeg ? "jpeg" : "png", &error,
                                jpeg ? "quality" : "compression", jpeg ? "90" : "2", nullptr) == FALSE)
    fail(Cause::cannot_write, "cannot encode a picture: {}", error->message);
  return {bytes, size};
}

}  // namespace sluice
