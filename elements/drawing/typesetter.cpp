#include "elements/drawing/typesetter.hpp"

#include <pango/pangocairo.h>

#include <mutex>
#include <opencv2/imgproc.hpp>
#include <utility>

namespace sluice::drawing {
namespace {

template <class T, class Release>
std::unique_ptr<T, Release> owned(T* object, Release release) {
  return {object, release};
}

/// The one layout that all overlays use in turn, locked and set to a text. Pango is not thread-safe, and its
/// default, a font map for each thread, would load the fonts again for every stream and every snapshot.
class SharedLayout {
 public:
  SharedLayout(const std::string& text, const Typesetter::Format& format) {
    static PangoLayout* const layout = create();
    layout_ = layout;
    const auto font = owned(pango_font_description_from_string("Sans"), pango_font_description_free);
    pango_font_description_set_absolute_size(font.get(), format.size * PANGO_SCALE);
    pango_layout_set_font_description(layout, font.get());
    pango_layout_set_width(
        layout, pango_units_from_double(std::max(format.width / format.stretch - format.size, 0.0)));
    pango_layout_set_text(layout, text.c_str(), -1);
  }

  [[nodiscard]] PangoLayout* get() const { return layout_; }

 private:
  static PangoLayout* create() {
    const auto fonts = owned(pango_cairo_font_map_new(), g_object_unref);
    const auto context = owned(pango_font_map_create_context(fonts.get()), g_object_unref);
    // A desktop's settings may ask for coloured fringes, which suit only its own screen.
    const auto options = owned(cairo_font_options_create(), cairo_font_options_destroy);
    cairo_font_options_set_antialias(options.get(), CAIRO_ANTIALIAS_GRAY);
    cairo_font_options_set_hint_style(options.get(), CAIRO_HINT_STYLE_SLIGHT);
    pango_cairo_context_set_font_options(context.get(), options.get());
    PangoLayout* layout = pango_layout_new(context.get());
    pango_layout_set_auto_dir(layout, FALSE);
    pango_layout_set_ellipsize(layout, PANGO_ELLIPSIZE_MIDDLE);
    return layout;
  }

  static inline std::mutex mutex_;
  std::lock_guard<std::mutex> lock_{mutex_};
  PangoLayout* layout_;
};

}  // namespace

std::string phrase_of(const std::string& text) {
  constexpr int kMostCharacters = 48;
  const std::string valid = owned(g_utf8_make_valid(text.data(), std::ssize(text)), g_free).get();
  std::string phrase;
  const char* next = valid.c_str();
  for (int count = 0; count < kMostCharacters && *next != '\0'; ++count) {
    const char* start = std::exchange(next, g_utf8_find_next_char(next, nullptr));
    const gunichar code = g_utf8_get_char(start);
    const bool is_isolate_mark = code >= 0x2066 && code <= 0x2069;
    phrase += g_unichar_iscntrl(code) || g_unichar_isspace(code) || is_isolate_mark
                  ? " "
                  : std::string(start, next);
  }
  // Between FIRST STRONG ISOLATE and POP DIRECTIONAL ISOLATE.
  return "\u2068" + phrase + (*next != '\0' ? "…" : "") + "\u2069";
}

bool Typesetter::has_font() {
  const SharedLayout layout("", {.size = 10});
  PangoFont* font = pango_context_load_font(pango_layout_get_context(layout.get()),
                                            pango_layout_get_font_description(layout.get()));
  return owned(font, g_object_unref) != nullptr;
}

void Typesetter::begin_frame(const Format& format) {
  constexpr size_t kLinesKept = 256;
  if (std::exchange(format_, format) != format) lines_.clear();
  if (lines_.size() > kLinesKept)
    std::erase_if(lines_, [&](const auto& entry) { return entry.second.used != frame_; });
  ++frame_;
}

Typesetter::Line& Typesetter::line_of(const std::string& text) {
  Line& line = lines_[text];
  if (std::exchange(line.used, frame_) != 0) return line;
  const SharedLayout layout(text, format_);
  if (pango_layout_get_unknown_glyphs_count(layout.get()) > 0) unreadable_ = text;
  PangoRectangle ink{};
  PangoRectangle logical{};
  pango_layout_get_pixel_extents(layout.get(), &ink, &logical);
  // Fonts differ widely in their line spacing, so the height follows the ink: that of Latin text, or more for
  // a tall script, but not without end for a heap of accents.
  const int baseline = PANGO_PIXELS(pango_layout_get_baseline(layout.get()));
  const int size = format_.size;
  const int above = std::clamp(baseline - ink.y + 1, size, size * 3 / 2);
  const int below = std::clamp(ink.y + ink.height - baseline + 1, size / 3, size);
  const int margin = size / 3;
  line.size = {cvCeil((logical.width + 2 * margin) * format_.stretch), above + below};
  line.origin = {margin - logical.x, above - baseline};
  return line;
}

const cv::Mat& Typesetter::render(const std::string& text) {
  Line& line = line_of(text);
  if (!line.picture.empty()) return line.picture;
  const cv::Mat premultiplied = cv::Mat::zeros(line.size, CV_8UC4);
  const SharedLayout layout(text, format_);
  const auto surface =
      owned(cairo_image_surface_create_for_data(premultiplied.data, CAIRO_FORMAT_ARGB32, line.size.width,
                                                line.size.height, 4 * line.size.width),
            cairo_surface_destroy);
  const auto cairo = owned(cairo_create(surface.get()), cairo_destroy);
  cairo_scale(cairo.get(), format_.stretch, 1);
  cairo_move_to(cairo.get(), line.origin.x, line.origin.y);
  pango_cairo_show_layout(cairo.get(), layout.get());
  cairo_surface_flush(surface.get());
  cv::cvtColor(premultiplied, line.picture, cv::COLOR_mRGBA2RGBA);
  return line.picture;
}

}  // namespace sluice::drawing
