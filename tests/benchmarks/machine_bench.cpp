// Times what stands beside the models: a core's peak arithmetic, and the sampling of a frame against OpenCV.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <opencv2/imgproc.hpp>

#include "core/media/results/geometry.hpp"
#include "devices/cpu/kernels/sampler.hpp"
#include "devices/cpu/simd/simd.hpp"

namespace sluice {
namespace {

/// The median milliseconds of each piece of work, all taking turns.
std::vector<double> time_in_turns(const std::vector<std::function<void()>>& works) {
  constexpr int kTurns = 301;
  std::vector<std::vector<double>> times(works.size());
  for (int turn = 0; turn < kTurns; ++turn) {
    for (size_t i = 0; i < works.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      works[i]();
      times[i].push_back(
          std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& of_one : times) {
    std::ranges::sort(of_one);
    medians.push_back(of_one[kTurns / 2]);
  }
  return medians;
}

void measure_peak() {
#ifdef __x86_64__
  constexpr int kSteps = 200'000;
  constexpr int kSums = 12;
  const int64_t lanes = cpu::simd::native_instruction_set().lanes;
  if (lanes < 8) return;
#define SLUICE_SUMS(r) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n vfmadd231ps %" r "15, %" r "15, %" r "\\n\n .endr"
  const auto multiply = [&] {
    asm volatile("vzeroall" ::
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                       "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    for (int step = 0; lanes == 16 && step < kSteps; ++step) asm volatile(SLUICE_SUMS("zmm"));
    for (int step = 0; lanes == 8 && step < kSteps; ++step) asm volatile(SLUICE_SUMS("ymm"));
  };
  fmt::print("Peak of one core: {:.0f} GFLOP/s in f32.\n",
             2e-6 * kSteps * kSums * static_cast<double>(lanes) / time_in_turns({multiply})[0]);
#endif
}

/// A filter and OpenCV's like of it. Its only filter against aliasing is the area's, which has fewer taps.
struct Likes {
  std::string_view name;
  ops::Filter filter;
  cv::InterpolationFlags peer;
};

constexpr Likes kFilters[] = {
    {"bilinear", ops::Filter::bilinear, cv::INTER_LINEAR},
    {"nearest", ops::Filter::nearest, cv::INTER_NEAREST},
    {"bicubic", ops::Filter::bicubic, cv::INTER_CUBIC},
    {"area", ops::Filter::area, cv::INTER_AREA},
    {"antialiased-bilinear", ops::Filter::antialiased_bilinear, cv::INTER_AREA},
    {"antialiased-bicubic", ops::Filter::antialiased_bicubic, cv::INTER_AREA},
};

void measure_sampling(const Likes& likes, Resize resize, std::string_view name) {
  constexpr int kWidth = 1920;
  constexpr int kHeight = 1080;
  constexpr int kSide = 416;
  cv::Mat planes(kHeight * 3 / 2, kWidth, CV_8U);
  cv::randu(planes, 0, 256);
  const uint8_t* chroma = planes.ptr(kHeight);
  const Frame frame{kWidth,
                    kHeight,
                    ColourModel::yuv,
                    {{{planes.data, kWidth}, {chroma, kWidth, 2, 1, 1}, {chroma + 1, kWidth, 2, 1, 1}}}};
  const Sampling sampling = fit_region(frame, {0, 0, kWidth, kHeight}, resize, kSide, kSide, 1);
  std::vector<float> input(3 * kSide * kSide);
  cv::Mat whole;
  cv::Mat small;
  const std::vector<double> times = time_in_turns({
      [&] {
        cpu::sample_frame(
            {.height = kSide, .width = kSide, .order = ops::ChannelOrder::bgr, .filter = likes.filter},
            sampling, {input.data(), kSide * kSide, kSide}, {0, kSide});
      },
      [&] {
        cv::cvtColor(planes, whole, cv::COLOR_YUV2BGR_NV12);
        cv::resize(whole, small, {sampling.target.width, sampling.target.height}, 0, 0, likes.peer);
      },
  });
  fmt::print(
      "1080p NV12 {} to 416x416, {}, on one thread: Sluice {:.3f} ms to planar f32, OpenCV {} {:.3f} ms to "
      "bytes: "
      "{:.1f}x.\n",
      name, likes.name, times[0], CV_VERSION, times[1], times[1] / times[0]);
}

}  // namespace
}  // namespace sluice

int main() {
  cv::setNumThreads(1);
  sluice::measure_peak();
  for (const auto& likes : sluice::kFilters) {
    sluice::measure_sampling(likes, sluice::Resize::stretch, "stretched");
    sluice::measure_sampling(likes, sluice::Resize::letterbox, "letterboxed");
  }
}
