#include "pipelines/process/inputs.hpp"

#include <fmt/chrono.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/hash.hpp"
#include "core/base/parse.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/login.hpp"
#include "elements/source/address.hpp"
#include "pipelines/process/values.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;

/// In the order of Medium.
constexpr std::array kEndings{" avif bmp gif heic heif jfif jp2 jpe jpeg jpg pgm png pnm ppm tif tiff webp ",
                              " 264 265 3g2 3gp asf avi dav flv h264 h265 hevc m2ts m2v m4v mjpeg mjpg mkv "
                              "mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m ",
                              " aac ac3 aif aiff amr au caf flac m4a mka mp2 mp3 oga ogg opus wav wma "};

/// The last part of a URI's path, if that is a media file's name: any other may be a secret.
std::string file_in(const std::string& uri) {
  const std::string path = uri.substr(0, uri.find_first_of("?#"));
  const std::string last =
      gst::take_string(g_uri_unescape_string(path.substr(path.rfind('/') + 1).c_str(), "/"));
  return medium_of(last) && !last.starts_with('.') ? last : "stream";
}

/// From the shortest. The last is an input's own, whatever others there are.
std::vector<std::string> names_for(const Input& input) {
  std::vector<std::string> names;
  const fs::path whole =
      input.is_uri ? fs::path(file_in(input.address)) : fs::path(input.identity()).relative_path();
  fs::path name;
  size_t depth = 0;
  for (auto part = whole.end(); part != whole.begin();) {
    name = name.empty() ? *--part : *--part / name;
    if (++depth < input.depth) continue;
    names.push_back(fs::path(name).replace_extension());
    if (name.has_extension()) names.push_back(name);
  }
  // What a camera sends is never the same twice.
  if (input.is_uri && !input.address.starts_with("http"))
    return {fmt::format("{}-{:%Y%m%dT%H%M%SZ}-{:.4}", names[0], fmt::gmtime(std::time(nullptr)),
                        input.identity())};
  names.push_back(fmt::format("{}-{:.8}", names[0], digest(input.identity())));
  return names;
}

/// Some file systems take no notice of case.
uint64_t key_of(const std::string& name) { return hash64(in_lower_case(name)); }

}  // namespace

std::optional<Medium> medium_of(const std::string& name) {
  const std::string ending = in_lower_case(fs::path(name).extension());
  for (size_t index = 0; ending.size() > 1 && index < kEndings.size(); ++index) {
    if (std::string_view(kEndings[index]).find(" " + ending.substr(1) + " ") != std::string::npos)
      return static_cast<Medium>(index);
  }
  return std::nullopt;
}

std::string Input::shown() const { return is_uri ? shown_form(address) : address; }

std::string Input::file_name() const {
  return fs::path(name).replace_filename(is_uri ? fs::path(file_in(address)) : fs::path(address).filename());
}

std::string Input::identity() const {
  return is_uri ? digest(gst::Address(address).uri) : fs::absolute(address).lexically_normal().string();
}

void Search::add(const std::string& given) {
  try {
    std::error_code ignored;
    if (fs::is_directory(given, ignored)) {
      std::vector<fs::path> above;
      return add_folder(given, above);
    }
    if (fs::is_regular_file(given, ignored) ||
        (given.find("://") == std::string::npos && !given.starts_with("/dev/")))
      return add_file(given, 1);
    const gst::Address address(given);
    if (address.scheme == "file" && given.starts_with("/dev/")) return add_file(given, 1);
    if (address.scheme == "file")
      return add(gst::take_string(g_filename_from_uri(address.uri.c_str(), nullptr, nullptr)));
    inputs.push_back({.address = given, .is_uri = true});
  } catch (const Error& error) {
    on_failure(error.what());
  }
}

void Search::add_file(const std::string& path, size_t depth) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0)
    return on_failure(fmt::format("cannot read {}: {}", path, g_strerror(errno)));
  if (!S_ISREG(status.st_mode))
    return on_failure(fmt::format("cannot read {}: it is not a regular file", path));
  inputs.push_back({.address = path,
                    .depth = depth,
                    .bytes = static_cast<uint64_t>(status.st_size),
                    .modified = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec});
}

void Search::add_folder(const fs::path& folder, std::vector<fs::path>& above) {
  std::error_code error;
  const auto is_this = [&](const fs::path& other) {
    std::error_code absent;
    return fs::equivalent(folder, other, absent);
  };
  // A link may lead back up.
  if (!above.empty() && (is_this(excluded) || std::ranges::any_of(above, is_this))) return;
  above.push_back(folder);
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    const std::optional<Medium> medium = medium_of(name);
    if (std::error_code ignored; entry->is_directory(ignored)) {
      add_folder(entry->path(), above);
    } else if (medium && wants(*medium)) {
      add_file(entry->path(), above.size());
    } else {
      ++passed_over;
    }
  }
  if (error) on_failure(fmt::format("cannot read {}: {}", folder.string(), error.message()));
  above.pop_back();
}

void Search::settle() {
  std::vector<std::pair<std::string, size_t>> order;
  for (const Input& input : inputs) order.emplace_back(input.identity(), order.size());
  std::ranges::sort(order);
  const auto repeats =
      std::ranges::unique(order, {}, [](const auto& entry) -> const std::string& { return entry.first; });
  order.erase(repeats.begin(), repeats.end());
  std::vector<Input> sorted;
  sorted.reserve(order.size());
  for (const auto& [identity, index] : order) sorted.push_back(std::move(inputs[index]));
  inputs = std::move(sorted);
}

void name_outputs(std::vector<Input>& inputs,
                  const std::function<Owner(const std::string&, const Input&)>& owner) {
  std::vector<uint64_t> wanted{key_of("summary")};
  for (const Input& input : inputs)
    std::ranges::transform(names_for(input), std::back_inserter(wanted), key_of);
  std::ranges::sort(wanted);
  for (Input& input : inputs) {
    const std::vector<std::string> names = names_for(input);
    std::optional<std::string> chosen;
    for (const std::string& name : names) {
      const Owner found = owner(name, input);
      const bool is_free =
          found == Owner::nobody && std::ranges::equal_range(wanted, key_of(name)).size() == 1;
      if (found == Owner::same_input || (is_free && !chosen)) chosen = name;
      if (found == Owner::same_input) break;
    }
    input.name = chosen.value_or(names.back());
  }
}

}  // namespace sluice::process
