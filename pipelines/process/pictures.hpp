#pragma once

#include "core/frame/image.hpp"
#include "pipelines/process/chain.hpp"
#include "pipelines/process/console.hpp"

namespace sluice::process {

/// One thread's pipeline for picture after picture, which spares each the start of one.
class PictureLine {
 public:
  struct Analysed {
    FrameResults results;
    int width = 0;  ///< of the picture that they are of, which a transform may have enlarged
    int height = 0;
    std::optional<Image> drawn;
  };

  PictureLine(const Chain& chain, bool draws, Console& console)
      : chain_(chain), draws_(draws), console_(console) {}

  /// As it is stored. A failure does not harm the next picture.
  Analysed analyse(const Image& image);

 private:
  void open();

  const Chain& chain_;
  bool draws_;
  Console& console_;
  std::optional<library::PipelineHost> host_;
};

/// Calls `work` for each number below `count`, in order, on that many threads, until one call gives false or
/// throws. Each thread has a line of its own.
void on_lines(size_t count, unsigned threads, const std::function<PictureLine()>& make_line,
              const std::function<bool(size_t, PictureLine&)>& work);

}  // namespace sluice::process
