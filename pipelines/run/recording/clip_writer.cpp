#include "pipelines/run/recording/clip_writer.hpp"

#include <utility>

namespace sluice::run {

template <class Step>
void ClipWriter::attempt(Step step) {
  if (has_failed()) return;
  try {
    step();
  } catch (const std::exception& error) {
    archive_->abandon(*file_, error.what());
  }
}

ClipWriter::ClipWriter(Archive& archive, std::string path, const Packet& first)
    : archive_(&archive),
      path_(std::move(path)),
      file_(Archive::create(path_)),
      series_(first.series),
      start_(first.time) {
  attempt([&] { muxer_ = std::make_unique<PushPipeline>("matroskamux", first.caps.get()); });
}

ClipWriter::~ClipWriter() {
  attempt([&] { muxer_->finish(); });
  flush();
  archive_->close(file_);
}

void ClipWriter::add(const Packet& packet) {
  if (packet.time < start_) return;  // an open group's leading frames depend on the group before
  gst::BufferPtr buffer(gst_buffer_copy(packet.data.get()));
  buffer->pts = static_cast<GstClockTime>(packet.time - start_);
  bytes_ += gst_buffer_get_size(buffer.get());
  attempt([&] { muxer_->push(std::move(buffer)); });
}

void ClipWriter::flush() {
  attempt([&] {
    // Neighbours are joined, so that a frame and its header reach the file in one write.
    std::vector<Archive::Piece> pieces;
    for (const PushPipeline::Output& output : muxer_->take()) {
      if (pieces.empty() || pieces.back().position + pieces.back().bytes.size() != output.position)
        pieces.push_back({output.position, {}});
      pieces.back().bytes += gst::bytes_in(output.buffer.get());
    }
    if (!pieces.empty()) archive_->write(file_, std::move(pieces));
  });
}

}  // namespace sluice::run
