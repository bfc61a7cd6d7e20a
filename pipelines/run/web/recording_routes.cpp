#include <fstream>
#include <utility>

#include "core/base/file.hpp"
#include "core/base/parse.hpp"
#include "pipelines/run/recording/conversion.hpp"
#include "pipelines/run/recording/names.hpp"
#include "pipelines/run/web/routes.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;
using Lane = SlowResponse::Lane;

constexpr uint64_t kPieceBytes = 128 << 10;
constexpr size_t kMostListed = 1000;
constexpr size_t kWidestThumbnail = 4096;
constexpr uint64_t kLargestSnapshot = 64 << 20;
/// A player asks for a clip many times as it seeks, so the latest stay in memory, up to this and one more.
constexpr size_t kConvertedBytes = 48 << 20;

/// Some bytes that can be read from anywhere.
struct Bytes {
  uint64_t size = 0;
  std::function<std::string(uint64_t start, uint64_t count)> read;
};

/// Of a clip that is still growing, what is there now.
Bytes bytes_of(const std::string& name) {
  const auto file = std::make_shared<std::ifstream>(name, std::ios::binary | std::ios::ate);
  const std::streamoff size = file->tellg();
  require(size >= 0, Cause::not_found, "there is no such recording");
  return {static_cast<uint64_t>(size), [file](uint64_t start, uint64_t count) {
            std::string piece(count, '\0');
            require(
                file->seekg(static_cast<std::streamoff>(start)).read(piece.data(), std::ssize(piece)).good(),
                Cause::cannot_read, "the recording cannot be read");
            return piece;
          }};
}

/// The start and end that a header asks for. Empty for anything but one range of bytes, which gets the whole.
std::optional<std::pair<uint64_t, uint64_t>> range_in(const std::string& header, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  const size_t dash = header.find('-');
  if (!header.starts_with(kUnit) || dash == std::string::npos) return std::nullopt;
  const std::optional<uint64_t> first =
      parse_number<uint64_t>(header.substr(kUnit.size(), dash - kUnit.size()));
  const std::optional<uint64_t> last = parse_number<uint64_t>(header.substr(dash + 1));
  if (dash == kUnit.size() && last) return std::pair(size - std::min(size, *last), size);
  if (first && dash + 1 == header.size()) return std::pair(*first, size);
  if (first && last >= first) return std::pair(*first, *last < size ? *last + 1 : size);
  return std::nullopt;
}

/// In pieces, so that a client that stops reading holds little memory.
Response ranged(const Request& request, const char* type, const Bytes& bytes) {
  const auto range = range_in(request.header("range"), bytes.size);
  const auto [start, end] = range.value_or(std::pair(0, bytes.size));
  if (range && start >= end) {
    Response refusal = error_response(416, "that range is outside the recording");
    refusal.headers["Content-Range"] = fmt::format("bytes */{}", bytes.size);
    return refusal;
  }
  Response response{range ? 206U : 200U, {{"Content-Type", type}, {"Accept-Ranges", "bytes"}}};
  if (range) response.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", start, end - 1, bytes.size);
  response.length = end - start;
  response.next_piece = [read = bytes.read, at = std::make_shared<uint64_t>(start),
                         stop = end]() -> Response::Piece {
    const uint64_t count = std::min(stop - *at, kPieceBytes);
    return count == 0 ? Response::Piece() : read(std::exchange(*at, *at + count), count);
  };
  response.body = response.next_piece().value_or("");
  return response;
}

/// For the one thread that converts.
class ConvertedClips {
 public:
  /// A clip that is growing is converted as far as it has come. A player that reads on from the middle gets
  /// more of that same result, and one that starts again gets a new one.
  Bytes get(const std::string& file, bool from_start) {
    const uint64_t size = InputFile(file).size();
    std::erase_if(clips_, [&](const Clip& clip) {
      return clip.file == file && clip.source_size != size && from_start;
    });
    auto found = std::ranges::find(clips_, file, &Clip::file);
    if (found == clips_.end()) {
      size_t held = 0;
      std::erase_if(clips_, [&](const Clip& clip) { return (held += clip.bytes->size()) > kConvertedBytes; });
      found = clips_.insert(clips_.begin(),
                            {file, size, std::make_shared<const std::string>(convert_to_h264(file))});
    }
    return {found->bytes->size(),
            [bytes = found->bytes](uint64_t start, uint64_t count) { return bytes->substr(start, count); }};
  }

 private:
  struct Clip {
    std::string file;
    uint64_t source_size;
    std::shared_ptr<const std::string> bytes;
  };

  std::vector<Clip> clips_;  ///< the latest first
};

std::string path_of(const Route::Names& names) { return names.at(0) + "/" + names.at(1); }

std::string file_of(Archive& archive, const Route::Names& names) {
  const std::optional<std::string> file = archive.file_of(path_of(names));
  if (!file) fail(Cause::not_found, "there is no such recording");
  return *file;
}

Response recording(Archive& archive, const Request& request, const Route::Names& names) {
  const auto width = static_cast<int>(count_in(request, "width", 1, kWidestThumbnail));
  const std::string file = file_of(archive, names);
  const bool is_snapshot = file.ends_with(".jpg");
  if (is_snapshot && !request.parameter("width").empty())
    return content("image/jpeg", thumbnail_of(read_file(file, kLargestSnapshot), width));
  return ranged(request,
                is_snapshot              ? "image/jpeg"
                : file.ends_with(".mp4") ? "video/mp4"
                                         : "video/x-matroska",
                bytes_of(file));
}

Response playable(Archive& archive, ConvertedClips& converted, const Request& request,
                  const Route::Names& names) {
  const std::string file = file_of(archive, names);
  require(!file.ends_with(".jpg"), Cause::bad_setting, "that is a snapshot, and no clip");
  if (plays_everywhere(file)) return ranged(request, "video/mp4", bytes_of(file));
  const std::string range = request.header("range");
  return ranged(request, "video/mp4", converted.get(file, range.empty() || range.starts_with("bytes=0-")));
}

Response list(const Archive& archive, const Request& request) {
  const std::string camera = request.parameter("camera");
  const size_t limit = count_in(request, "limit", 100, kMostListed);
  const auto entries = archive.list(camera.empty() ? "" : file_name(camera) + "/", request.parameter("after"),
                                    choice_in(request, "kept", {"false", "true"}) == 1, limit + 1);
  Json json{{"recordings", Json::array()},
            {"next", entries.size() > limit ? Json(entries[limit - 1].path) : Json()}};
  for (const auto& [path, size, kept] : std::span(entries).first(std::min(entries.size(), limit)))
    json["recordings"].push_back(
        {{"path", path}, {"address", recording_address(path)}, {"bytes", size}, {"kept", kept}});
  return json_response(json);
}

}  // namespace

Routes recording_routes(Archive& archive) {
  const auto keep = [&archive](const Request& request, const Route::Names& names) {
    archive.set_kept(path_of(names), request.method == "PUT");
    return Response{204};
  };
  return {
      {"GET",
       "/api/v1/recordings",
       {"camera", "kept", "limit", "after"},
       Lane::files,
       [&archive](const Request& request, const Route::Names& /*names*/) { return list(archive, request); }},
      {"GET",
       "/api/v1/recordings/*/*",
       {"width"},
       Lane::files,
       std::bind_front(recording, std::ref(archive))},
      {"GET",
       "/api/v1/recordings/*/*/h264",
       {},
       Lane::conversions,
       [&archive, converted = std::make_shared<ConvertedClips>()](const Request& request,
                                                                  const Route::Names& names) {
         return playable(archive, *converted, request, names);
       }},
      {"PUT", "/api/v1/recordings/*/*/keep", {}, Lane::files, keep},
      {"DELETE", "/api/v1/recordings/*/*/keep", {}, Lane::files, keep},
  };
}

}  // namespace sluice::run
