#include "core/base/parse.hpp"
#include "core/media/results/stages.hpp"
#include "elements/drawing/annotate.hpp"
#include "elements/drawing/redactor.hpp"
#include "elements/pictures/picture_file.hpp"
#include "pipelines/library/bridge.hpp"
#include "sluice/picture.hpp"

namespace sluice::library {
namespace {

Image drawn(const Frame& frame, const Report& report, const v1::Options& options) {
  allow_only(options, {"draw", "blur", "keep"});
  const auto list = [&](const std::string& name, const char* usual) {
    return split(options.contains(name) ? options.at(name) : usual, ",");
  };
  const Record& record = report.record;
  require(record.width == 0 || (record.width == frame.width && record.height == frame.height),
          Cause::bad_input, "the results are of a picture of {}x{}, and this one is {}x{}", record.width,
          record.height, frame.width, frame.height);
  drawing::Style style = drawing::Style::parse(list("draw", "all"), list("blur", ""));
  style.captions = style.captions && drawing::Typesetter::has_font();
  drawing::Redactor redactor({style.hidden, list("keep", "")});
  require_given(report.results, redactor.options().blur, "blur");
  require_given(report.results, redactor.options().keep, "keep");

  Image image = Image::of(frame);
  const drawing::Pen pen(image.frame());
  if (redactor.is_active()) redactor.plan(report.results, frame).carry_out(pen);
  drawing::Captioner captioner;
  annotate(pen, report.results, style, captioner);
  return image;
}

}  // namespace
}  // namespace sluice::library

namespace sluice::v1 {

using library::Picture;

Frame read_picture(const std::string& path) {
  return library::translate_exceptions(
      [&] { return library::to_public(sluice::read_picture(path).upright()); });
}

std::string encode_picture(const Frame& frame, const std::string& format) {
  return library::translate_exceptions([&] {
    require(format == "jpeg" || format == "png", sluice::Cause::bad_setting,
            R"(the format must be "jpeg" or "png", not "{}")", format);
    return sluice::encode_picture(Image::of(Access::open<Picture>(frame).frame).upright(), "image/" + format);
  });
}

Tensor draw(const Frame& frame, const Results& results, const Options& options) {
  return library::with_threads([&] {
    return library::to_tensor(
        library::drawn(Access::open<Picture>(frame).frame, Access::open<library::Report>(results), options));
  });
}

}  // namespace sluice::v1
