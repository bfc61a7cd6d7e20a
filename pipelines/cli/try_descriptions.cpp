#include <filesystem>
#include <opencv2/core.hpp>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/text.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/media/descriptions/families.hpp"
#include "core/media/video/analyser.hpp"
#include "core/media/video/trial/trial.hpp"
#include "devices/registry.hpp"
#include "elements/base/handles.hpp"
#include "elements/drawing/annotate.hpp"
#include "elements/pictures/picture_file.hpp"
#include "pipelines/cli/commands.hpp"
#include "pipelines/cli/footage.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kFramesOfAVideo = 3;
constexpr size_t kMostPictures = 12;
constexpr int kLongestSide = 1920;
/// Scores that lie closer to the best than this share tell nothing.
constexpr double kTooClose = 0.9;

/// Upright, with square pixels, and as RGB.
cv::Mat to_rgb(const Frame& frame) {
  const Rect whole{0, 0, frame.width, frame.height};
  const Rect shown = fit_region(frame, whole, Resize::letterbox, kLongestSide, kLongestSide).target;
  const double scale = std::min(1.0 * std::max(frame.width, frame.height) / kLongestSide, 1.0);
  const auto side = [&](int size) { return std::max(static_cast<int>(std::lround(size * scale)), 1); };
  cv::Mat levels(side(shown.height), side(shown.width), CV_32FC3);
  sample_frame({.height = levels.rows, .width = levels.cols},
               {frame, whole, {0, 0, levels.cols, levels.rows}},
               {levels.ptr<float>(), 1, static_cast<ptrdiff_t>(levels.step1()), 3}, {0, levels.rows});
  cv::Mat rgb;
  levels.convertTo(rgb, CV_8U);
  return rgb;
}

Image image_of(const cv::Mat& rgb) {
  return {rgb.cols, rgb.rows, static_cast<ptrdiff_t>(rgb.step), {std::make_shared<cv::Mat>(rgb), rgb.data}};
}

FrameResults analyse(const Analyser& analyser, const Frame& frame) {
  const Sampling picture = analyser.plan(frame, {0, 0, frame.width, frame.height});
  const auto request = analyser.executable()->create_request();
  Findings findings = analyser.decode(request->run({}, {&picture, 1}), 0, picture);
  FrameResults results{std::move(findings.objects)};
  merge_kinds(results, findings);
  if (!findings.keypoints.empty())
    results.objects.push_back({kLandmarks, 0, 1, box_of(picture.source), std::move(findings.keypoints)});
  return results;
}

/// The first of the results, and how many more there are.
std::string summary_of(const FrameResults& results) {
  std::vector<std::string> all;
  for (const Object& object : results.objects)
    all.push_back(fmt::format("{} {:.2f}", object.label, object.confidence));
  for (const Attribute& label : results.attributes)
    all.push_back(fmt::format("{} {:.2f}", label.text, label.confidence));
  for (const ClassMask& mask : results.class_masks) {
    for (const MaskClass& found : mask.present()) {
      if (found.label_id != mask.background)
        all.push_back(fmt::format("{} {:.0f}%", found.label, 100 * found.share));
    }
  }
  if (all.empty()) return "nothing over its threshold";
  return all[0] + (all.size() > 1 ? fmt::format(" and {} more", all.size() - 1) : "");
}

/// Draws what the elements would find with this file, one picture under the other. Gives a summary of the
/// first.
std::string draw(const Analyser& analyser, const std::vector<cv::Mat>& pictures, const std::string& path) {
  cv::Size size;
  for (const cv::Mat& picture : pictures)
    size = {std::max(size.width, picture.cols), size.height + picture.rows};
  const cv::Mat sheet = cv::Mat::zeros(size, CV_8UC3);
  std::string summary;
  for (int top = 0; const cv::Mat& picture : pictures) {
    const cv::Mat place = sheet(cv::Rect({0, top}, picture.size()));
    picture.copyTo(place);
    const FrameResults results = analyse(analyser, image_of(picture).frame());
    drawing::Captioner captioner;
    drawing::annotate(drawing::Pen(image_of(place).frame()), results, {}, captioner);
    if (top == 0) summary = summary_of(results);
    top += picture.rows;
  }
  write_file(path, encode_picture(image_of(sheet), "image/jpeg"));
  return summary;
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](char c) {
    return g_ascii_isalnum(c) || std::string_view("/._-").find(c) != std::string::npos;
  };
  return std::ranges::all_of(text, is_plain) ? text : gst::take_string(g_shell_quote(text.c_str()));
}

}  // namespace

void try_descriptions(const ModelArguments& arguments, const std::vector<std::string>& files,
                      std::string folder) {
  const Model model(resolve_model(arguments.model));
  const std::shared_ptr<Device> device = open_device(arguments.device);
  std::vector<cv::Mat> pictures;
  for (const std::string& file : files) {
    visit_frames(file, kFramesOfAVideo, 0.5, [&](const Frame& frame) { pictures.push_back(to_rgb(frame)); });
    require(pictures.size() <= kMostPictures, "--try takes at most {} pictures, and a video counts as {}",
            kMostPictures, kFramesOfAVideo);
  }
  std::vector<Frame> frames;
  for (const cv::Mat& picture : pictures) frames.push_back(image_of(picture).frame());

  const Trial trial = [&] {
    const Progress progress("trying descriptions");
    return sluice::try_descriptions(
        model, {.description = arguments.description, .input_size = arguments.input_size}, device, frames);
  }();
  const std::string kept = trial.kept.empty() ? "" : fmt::format(", keeping the keys of {}", trial.kept);
  require(!trial.ranking.empty(), Cause::bad_model,
          "{}: none of {} descriptions gave a result that moves with the picture{}. Try a picture that shows "
          "clearly what the model is for. Embeddings and plain values cannot be judged this way",
          model.path(), trial.tried, kept);

  if (folder.empty()) folder = fs::path(model.path()).stem().string() + "-tried";
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot create {}: {}", folder, error.message());
  fmt::print("Tried {} descriptions{}. The best are drawn in {}:\n", trial.tried, kept, folder);
  for (int number = 1; const RankedDescription& ranked : trial.ranking) {
    const std::string stem = fmt::format("{}/{}", folder, number);
    write_file(stem + ".toml", ranked.toml);
    const Analyser analyser(
        {.model = model.path(), .reading = {.description = stem + ".toml"}, .keeps_size = true}, device);
    fmt::print("\n{}.jpg  score {:.2f}, finds {}\n       input    {}\n       outputs  {}\n", number++,
               ranked.score, draw(analyser, pictures, stem + ".jpg"), ranked.input, ranked.outputs);
  }
  const auto rivals = std::ranges::count_if(trial.ranking, [&](const RankedDescription& one) {
    return one.score >= kTooClose * trial.ranking[0].score;
  });
  if (rivals > 1) {
    fmt::print(
        "\nThe first {} are too close to tell apart. More pictures may help; the model's own demo settles "
        "it.",
        rivals);
  }
  fmt::print("\nLook at {0}/1.jpg. If its results are right, keep its description:\n\n    cp {1} {2}\n",
             folder, shell_word(folder + "/1.toml"),
             shell_word(trial.kept.empty() ? usual_description(model.path()) : trial.kept));
}

}  // namespace sluice::cli
