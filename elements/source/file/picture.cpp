#include "elements/source/file/picture.hpp"

#include <gdk-pixbuf/gdk-pixbuf.h>

#include "core/base/error.hpp"
#include "elements/base/transparency.hpp"
#include "elements/source/file/picture_syntax.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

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

/// Changes the pixels of `pixbuf`.
StillPicture picture_of(GdkPixbuf* pixbuf, std::string_view bytes, const std::string& type) {
  require(pixbuf != nullptr, "A frame of the animation is damaged.");
  const int width = gdk_pixbuf_get_width(pixbuf);
  const int height = gdk_pixbuf_get_height(pixbuf);
  const int channels = gdk_pixbuf_get_n_channels(pixbuf);
  const ptrdiff_t stride = gdk_pixbuf_get_rowstride(pixbuf);
  uint8_t* pixels = gdk_pixbuf_get_pixels(pixbuf);
  if (channels == 4)
    flatten_rgba(pixels, width, height, stride, type == "image/tiff" && may_be_premultiplied(pixbuf));

  StillPicture picture;
  gst_video_info_set_format(&picture.info, GST_VIDEO_FORMAT_RGB, width, height);
  auto* rgb = static_cast<uint8_t*>(g_try_malloc0(picture.info.size));
  require(rgb != nullptr, "There is not enough memory for a picture of {}x{}.", width, height);
  picture.pixels.reset(gst_buffer_new_wrapped(rgb, picture.info.size));
  for (ptrdiff_t y = 0; y < height; ++y) {
    for (ptrdiff_t x = 0; x < width; ++x)
      std::copy_n(pixels + y * stride + x * channels, 3, rgb + y * picture.info.stride[0] + x * 3);
  }
  // For a TIFF this is what is left to do, since libtiff does some of it.
  const char* option = gdk_pixbuf_get_option(pixbuf, "orientation");
  const auto left = orientation_of_number(option != nullptr ? g_ascii_strtoull(option, nullptr, 10) : 0);
  picture.orientation = exif_orientation(bytes).value_or(left.value_or(GST_VIDEO_ORIENTATION_IDENTITY));
  return picture;
}

}  // namespace

void decode_picture(std::string_view bytes, const std::string& type,
                    const std::function<bool(StillPicture)>& take) {
  require(!picture_is_cut(bytes), "A picture is cut short after {} bytes.", bytes.size());
  const size_t frames = animation_frames(bytes);
  // Its loader gives the first frame twice, and never the last.
  require(frames <= 1 || type != "image/webp",
          "An animated WebP cannot be read: save it as a GIF or a video.");
  const ObjectPtr<GdkPixbufLoader> loader = load(bytes, type);
  if (frames <= 1) {
    take(picture_of(gdk_pixbuf_loader_get_pixbuf(loader.get()), bytes, type));
    return;
  }
  G_GNUC_BEGIN_IGNORE_DEPRECATIONS  // an animation can be stepped only with GLib's old type of time
      GTimeVal time{};
  const ObjectPtr<GdkPixbufAnimationIter> position(
      gdk_pixbuf_animation_get_iter(gdk_pixbuf_loader_get_animation(loader.get()), &time));
  for (size_t frame = 0; frame < frames; ++frame) {
    // The next frame is drawn over this one.
    const ObjectPtr<GdkPixbuf> copy(gdk_pixbuf_copy(gdk_pixbuf_animation_iter_get_pixbuf(position.get())));
    StillPicture picture = picture_of(copy.get(), bytes, type);
    const int milliseconds = std::max(gdk_pixbuf_animation_iter_get_delay_time(position.get()), 1);
    picture.pixels->duration = milliseconds * GST_MSECOND;
    if (!take(std::move(picture))) return;
    g_time_val_add(&time, milliseconds * 1000L);
    gdk_pixbuf_animation_iter_advance(position.get(), &time);
  }
  G_GNUC_END_IGNORE_DEPRECATIONS
}

}  // namespace sluice::gst
