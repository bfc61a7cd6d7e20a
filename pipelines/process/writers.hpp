#pragma once

#include <mutex>

#include "pipelines/process/chain.hpp"
#include "pipelines/process/tally.hpp"

namespace sluice::process {

/// A cell that a spreadsheet will not take for a formula.
std::string csv_text(const std::string& text);

/// The hidden file of an input's COCO images, a line each, with their annotations.
inline constexpr std::string_view kCocoPart = ".coco";

/// Writes one input's results in the formats that are tables and labels, and counts them. Thread-safe.
class Writers {
 public:
  Writers(const Input& input, bool is_picture, const Chain& chain, const std::set<std::string>& formats,
          Outputs& outputs);

  void add(const Record& record, const FrameResults& results);
  void add(const AudioWindow& window);
  /// Adds the plot, and gives the summary.
  Json finish();

 private:
  void write_csv(const Record& record, const FrameResults& results);
  void write_mot(const Record& record, const FrameResults& results);
  void write_yolo(const Record& record, const FrameResults& results);
  void write_coco(const Record& record, const FrameResults& results);
  /// Of the picture that a frame would be if it were saved, without an ending.
  [[nodiscard]] std::string picture_name(const Record& record) const;

  const Input& input_;
  bool is_picture_;
  const Chain& chain_;
  Outputs& outputs_;
  bool yolo_ = false;
  std::ostream* csv_ = nullptr;
  std::ostream* mot_ = nullptr;
  std::ostream* coco_ = nullptr;
  std::ostream* srt_ = nullptr;
  std::ostream* vtt_ = nullptr;
  std::vector<AudioEvent> sounds_;  ///< for cues, which go by their starts
  Tally tally_;
  std::mutex mutex_;
};

}  // namespace sluice::process
