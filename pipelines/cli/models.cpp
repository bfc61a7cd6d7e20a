#include <curl/curl.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/media/descriptions/catalogue.hpp"
#include "pipelines/cli/commands.hpp"

namespace sluice::cli {
namespace {

constexpr uint64_t kMaxModelBytes = uint64_t{2} << 30;  // all that an ONNX file can hold
constexpr long kStallSeconds = 60;

// The distribution's interpreter, for which its packages are installed; the first on PATH may be another.
constexpr const char* kPython = "/usr/bin/python3";

constexpr const char* kDetrExporter =
#include "pipelines/exporters/detr.py.inc"
    ;

const char* exporter_script(const std::string& name) {
  require(name == "detr", "there is no exporter called '{}'", name);
  return kDetrExporter;
}

double megabytes(uint64_t bytes) { return static_cast<double>(bytes) / 1e6; }

bool is_pulled(const CatalogueEntry& entry) { return access(entry.cached_path().c_str(), F_OK) == 0; }

/// Collects a download in memory, so that an interrupted one leaves nothing behind.
struct Receiver {
  uint64_t expected;
  std::string bytes;  ///< with room for `expected`, so that `receive` cannot throw

  static size_t receive(char* data, size_t /*always 1*/, size_t count, void* user) {
    auto& self = *static_cast<Receiver*>(user);
    if (count == 0 || count > self.expected - self.bytes.size()) return 0;
    const uint64_t before = self.tenths();
    self.bytes.append(data, count);
    if (self.tenths() != before) std::fprintf(stderr, " %d%%", static_cast<int>(self.tenths()) * 10);
    return count;
  }

  [[nodiscard]] uint64_t tenths() const { return bytes.size() * 10 / expected; }
};

std::string download(const CatalogueEntry& entry) {
  require(entry.bytes <= kMaxModelBytes, "it has {} bytes; the limit is {}", entry.bytes, kMaxModelBytes);
  Receiver receiver{.expected = entry.bytes};
  receiver.bytes.reserve(entry.bytes);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  require(curl != nullptr, "libcurl did not start");
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_easy_setopt(curl.get(), CURLOPT_URL, entry.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "sluice");
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, kStallSeconds);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, &Receiver::receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &receiver);

  fmt::print(stderr, "Downloading {} ({:.1f} MB, {}):", entry.name, megabytes(entry.bytes), entry.licence);
  const CURLcode result = curl_easy_perform(curl.get());
  fmt::print(stderr, "\n");
  require(result != CURLE_WRITE_ERROR, "{} has more than the expected {} bytes", entry.url, entry.bytes);
  require(result == CURLE_OK, "{}: {}", entry.url,
          cause[0] != '\0' ? cause.data() : curl_easy_strerror(result));
  return std::move(receiver.bytes);
}

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), sum.data());
  return fmt::format("{:02x}", fmt::join(sum, ""));
}

/// A file in memory that a child process inherits and can open by the same path.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("sluice", 0)) {
    require(descriptor_ >= 0, "cannot create a file in memory");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

std::string export_onnx(const char* script, std::string weights) {
  const MemoryFile input;
  const MemoryFile output;
  const std::string input_path = input.path();
  const std::string output_path = output.path();
  require(!(std::ofstream(input_path, std::ios::binary) << weights << std::flush).fail(), "out of memory");
  std::string().swap(weights);

  fmt::print(stderr, "Converting to ONNX\n");
  // -I keeps modules in the working directory from being imported.
  const std::array<const char*, 7> words{kPython, "-I", "-c", script, input_path.c_str(), output_path.c_str(),
                                         nullptr};
  pid_t child = 0;
  const int error =
      posix_spawn(&child, kPython, nullptr, nullptr, const_cast<char* const*>(words.data()), environ);
  require(error == 0, "cannot run {}: {}", kPython, std::generic_category().message(error));
  int status = 0;
  require(waitpid(child, &status, 0) == child && status == 0, "the conversion to ONNX failed");
  return read_file(output_path, kMaxModelBytes);
}

void fetch(const CatalogueEntry& entry) {
  const char* script = entry.exporter.empty() ? nullptr : exporter_script(entry.exporter);
  const std::filesystem::path path = entry.cached_path();
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  require(!error, "cannot create {}: {}", path.parent_path().string(), error.message());

  std::string bytes = download(entry);
  const std::string sum = sha256(bytes);
  require(sum == entry.sha256, "{} has SHA-256 {}, not {}", entry.url, sum, entry.sha256);
  if (script != nullptr) bytes = export_onnx(script, std::move(bytes));
  write_file(path, bytes);
}

void print_json(const std::vector<CatalogueEntry>& entries) {
  auto list = nlohmann::json::array();
  for (const CatalogueEntry& entry : entries) {
    list.push_back({{"name", entry.name},
                    {"summary", entry.summary},
                    {"licence", entry.licence},
                    {"url", entry.url},
                    {"bytes", entry.bytes},
                    {"path", is_pulled(entry) ? nlohmann::json(entry.cached_path()) : nlohmann::json()}});
  }
  fmt::print("{}\n", list.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_table(const std::vector<CatalogueEntry>& entries) {
  static constexpr std::string_view kRow = "{:<20} {:<12} {:>9}  {:<7} {}\n";
  fmt::print(kRow, "NAME", "LICENCE", "DOWNLOAD", "PULLED", "SUMMARY");
  for (const CatalogueEntry& entry : entries) {
    fmt::print(kRow, entry.name, entry.licence, fmt::format("{:.1f} MB", megabytes(entry.bytes)),
               is_pulled(entry) ? "yes" : "no", entry.summary);
  }
}

}  // namespace

void list_models(Format format) { (format == Format::json ? print_json : print_table)(read_catalogue()); }

void pull_model(const std::string& name) {
  for (const CatalogueEntry& entry : read_catalogue()) {
    if (entry.name != name) continue;
    if (!is_pulled(entry)) in_context("cannot pull " + name, [&] { fetch(entry); });
    fmt::print("{}\n", entry.cached_path());
    return;
  }
  fail("there is no model called '{}': see `sluice models list`", name);
}

}  // namespace sluice::cli
