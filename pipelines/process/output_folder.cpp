#include "pipelines/process/output_folder.hpp"

#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/errno_cause.hpp"
#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "elements/base/handles.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHidden = ".sluice";

[[noreturn]] void fail_to_write(const fs::path& path, int number) {
  fail(cause_of_errno(number, Cause::cannot_write), "cannot write {}: {}", path.string(), g_strerror(number));
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to_write(folder, error.value());
}

std::optional<std::pair<uint64_t, uint64_t>> inode_of(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0
             ? std::optional(std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino))
             : std::nullopt;
}

// A file's name may be any bytes, and JSON holds only UTF-8.
std::string escaped(const std::string& name) {
  return gst::take_string(g_uri_escape_string(name.c_str(), "/ ", TRUE));
}
std::string unescaped(const std::string& text) {
  return gst::take_string(g_uri_unescape_string(text.c_str(), nullptr));
}

/// It stays the same when an archive is moved, or mounted elsewhere.
std::string stamp_of(const Input& input) {
  return input.is_uri ? input.identity()
                      : fmt::format("{} {} {}", escaped(fs::path(input.address).filename()), input.bytes,
                                    input.modified);
}

}  // namespace

std::string text_of(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

OutputFolder::OutputFolder(fs::path root, const std::string& share, bool overwrite)
    : root_(std::move(root)), partial_(root_ / kHidden / ("partial" + share)), overwrite_(overwrite) {
  make_folder(root_);
  make_folder(root_ / kHidden);
  const fs::path lock = root_ / kHidden / ("lock" + share);
  lock_ = ::open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ < 0) fail_to_write(lock, errno);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail("another sluice process is writing to {}: wait for it, or give each its own --shard",
         root_.string());
  }
  fs::remove_all(partial_);
  make_folder(partial_);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(partial_, ignored);
  close(lock_);
}

void OutputFolder::protect(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    if (const auto inode = input.is_uri ? std::nullopt : inode_of(input.address))
      protected_.push_back(*inode);
  }
  std::ranges::sort(protected_);
}

std::string OutputFolder::hidden_name(const std::string& name, std::string_view ending) {
  return fmt::format("{}/{}{}", kHidden, digest(name), ending);
}

std::optional<Json> OutputFolder::receipt_of(const std::string& name) const {
  std::ifstream file(root_ / hidden_name(name, ".json"));
  if (!file) return std::nullopt;
  Json receipt = Json::parse(file, nullptr, false);
  const auto has = [&](const char* key, Json::value_t type) {
    return receipt.contains(key) && receipt[key].type() == type;
  };
  using enum Json::value_t;
  const bool is_whole = receipt.is_object() && receipt["version"] == 1 && has("source", string) &&
                        has("files", object) && has("summary", object);
  return is_whole ? std::optional(std::move(receipt)) : std::nullopt;
}

Owner OutputFolder::owner_of(const std::string& name, const Input& input) const {
  std::optional<Json> receipt = receipt_of(name);
  if (!receipt) return Owner::nobody;
  const std::string source = unescaped((*receipt)["source"]);
  std::error_code ignored;
  const bool has_moved = (*receipt)["stamp"] == stamp_of(input) && !fs::exists(source, ignored);
  return source == input.identity() || has_moved || fs::equivalent(source, input.address, ignored)
             ? Owner::same_input
             : Owner::other_input;
}

bool OutputFolder::is_done(const Input& input, const std::string& settings) const {
  std::optional<Json> receipt = receipt_of(input.name);
  if (overwrite_ || !receipt || (*receipt)["stamp"] != stamp_of(input) || (*receipt)["settings"] != settings)
    return false;
  for (const auto& [file, size] : (*receipt)["files"].items()) {
    std::error_code absent;
    if (size != fs::file_size(root_ / unescaped(file), absent) || absent) return false;
  }
  return true;
}

Json OutputFolder::summary_of(const std::string& name) const {
  const std::optional<Json> receipt = receipt_of(name);
  if (!receipt) fail(Cause::cannot_read, "{} has gone", (root_ / hidden_name(name, ".json")).string());
  return receipt->at("summary");
}

Outputs::Outputs(const OutputFolder& folder, std::string name) : folder_(folder), name_(std::move(name)) {
  const std::optional<Json> receipt = folder.receipt_of(name_);
  if (!receipt) return;
  for (const auto& [file, size] : receipt->at("files").items()) earlier_.insert(unescaped(file));
  for (const Json& file : receipt->value("older", Json::array())) earlier_.insert(unescaped(file));
}

Outputs::~Outputs() {
  for (size_t index = 0; index < files_.size(); ++index) unlink(partial_path(index).c_str());
}

fs::path Outputs::partial_path(size_t index) const {
  return fs::absolute(folder_.partial_ / fmt::format("{}-{}.part", digest(name_), index));
}

std::string Outputs::reserve(const std::string& file) {
  const fs::path target = folder_.root_ / file;
  if (const auto inode = inode_of(target)) {
    require(!std::ranges::binary_search(folder_.protected_, *inode), Cause::cannot_write,
            "{} is an input, and would be overwritten: choose another output folder", target.string());
    require(folder_.overwrite_ || earlier_.contains(file) || file.starts_with(kHidden), Cause::cannot_write,
            "{} is there already, and is not from an earlier run: move it, or give --overwrite",
            target.string());
  }
  files_.push_back(file);
  return partial_path(files_.size() - 1);
}

std::ostream& Outputs::open(const std::string& file) {
  std::ofstream& stream = streams_[file];
  stream.open(reserve(file), std::ios::binary);
  if (!stream) fail_to_write(folder_.root_ / file, errno);
  return stream;
}

void Outputs::write(const std::string& file, std::string_view contents) {
  std::ofstream stream(reserve(file), std::ios::binary);
  stream << contents;
  stream.close();
  if (!stream) fail_to_write(folder_.root_ / file, errno);
}

void Outputs::replace_all_in(const std::string& folder) {
  std::ranges::copy_if(earlier_, std::back_inserter(outdated_), [&](const std::string& file) {
    return fs::path(file).lexically_normal().parent_path() == folder;
  });
}

void Outputs::commit(const Input& input, const std::string& settings, Json summary) {
  for (auto& [file, stream] : streams_) {
    stream.close();
    if (!stream) fail_to_write(folder_.root_ / file, errno != 0 ? errno : EIO);
  }
  nlohmann::json sizes = nlohmann::json::object();  // an ordered one takes quadratic time to fill
  for (size_t index = 0; index < files_.size(); ++index) {
    sizes[escaped(files_[index])] = fs::file_size(partial_path(index));
    make_folder((folder_.root_ / files_[index]).parent_path());
  }
  // With the old files gone and the receipt first, a crash at any point leaves the input still to do, and
  // leaves no file that a later run would take for the user's own.
  outdated_.insert(outdated_.end(), files_.begin(), files_.end());
  for (const std::string& file : outdated_) {
    unlink((folder_.root_ / file).c_str());
    earlier_.erase(file);
  }
  Json older = Json::array();
  for (const std::string& file : earlier_) older.push_back(escaped(file));
  const Json receipt{{"version", 1},
                     {"source", escaped(input.identity())},
                     {"stamp", stamp_of(input)},
                     {"settings", settings},
                     {"files", sizes},
                     {"older", std::move(older)},
                     {"summary", std::move(summary)}};
  write_file(folder_.root_ / OutputFolder::hidden_name(name_, ".json"), text_of(receipt));
  for (size_t index = 0; index < files_.size(); ++index) {
    const fs::path target = folder_.root_ / files_[index];
    if (std::rename(partial_path(index).c_str(), target.c_str()) != 0) fail_to_write(target, errno);
  }
  files_.clear();
}

}  // namespace sluice::process
