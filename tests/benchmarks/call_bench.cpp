// Prints the median microseconds of a call of Model and of Analyser, on black. Usage: call-bench MODEL SIDE

#include <algorithm>
#include <chrono>
#include <iostream>
#include <sluice/sluice.hpp>

namespace {

double median_microseconds(const std::function<void()>& call) {
  std::vector<double> times(5000);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    call();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int count, char** words) try {
  if (count != 3) return 2;
  const int side = std::stoi(words[2]);
  const std::vector<uint8_t> pixels(size_t{3} * side * side);
  const std::vector inputs{sluice::Tensor::of(std::vector<float>(pixels.size()), {1, 3, side, side})};
  const sluice::Model model(words[1], {{"threads", "1"}});
  const sluice::Analyser analyser(words[1], {{"threads", "1"}});
  std::cout << median_microseconds([&] { std::ignore = model.run(inputs); }) << ' '
            << median_microseconds([&] {
                 std::ignore = analyser.run({sluice::PixelFormat::rgb, side, side, pixels.data()});
               })
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
