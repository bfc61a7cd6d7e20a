#include "elements/publish/brokers/spool_folder.hpp"

#include <glib.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "elements/publish/brokers/background.hpp"
#include "elements/publish/brokers/broker.hpp"
#include "elements/publish/brokers/spool_files.hpp"
#include "elements/publish/brokers/spool_keeper.hpp"

namespace sluice::brokers {
namespace {

using Paths = std::vector<std::string>;

/// A digest and ".db".
constexpr size_t kNameSize = 35;
constexpr uint64_t kLargestHistory = 64 << 20;
/// So much of a spool is read to learn whose records it holds.
constexpr size_t kSampleBytes = 256 << 10;

bool exists(const std::string& path) { return g_file_test(path.c_str(), G_FILE_TEST_EXISTS) != FALSE; }

bool has(const Paths& paths, const std::string& path) { return std::ranges::count(paths, path) > 0; }

bool is_named_after_address(std::string_view name) {
  return name.size() >= kNameSize && name.find_first_not_of("0123456789abcdef") == kNameSize - 3 &&
         name.substr(kNameSize - 3, 3) == ".db";
}

/// What the last hand-over knew. It tells an address that changed from an output that was removed, whose
/// records the others have already had, or were never meant to.
struct History {
  Paths claimed;  ///< in the order of the site's file
  Paths left;     ///< of outputs that nothing replaced

  static std::string path_in(const std::string& folder) { return folder + "/outputs.txt"; }

  /// A line is a word, a space and a spool's path from the folder.
  static History read(const std::string& folder) {
    History history;
    if (!exists(path_in(folder))) return history;
    std::istringstream lines(read_file(path_in(folder), kLargestHistory));
    for (std::string word, name; lines >> word && std::getline(lines.ignore(), name);)
      (word == "left" ? history.left : history.claimed).push_back(absolute(name, folder.c_str()));
    return history;
  }

  void write(const std::string& folder) const {
    std::string text;
    const auto add = [&](const char* word, const std::string& path) {
      text += fmt::format("{} {}\n", word, folder_of(path) == folder ? path.substr(folder.size() + 1) : path);
    };
    for (const std::string& path : claimed) add("claimed", path);
    for (const std::string& path : left) add("left", path);
    g_autoptr(GError) error = nullptr;
    if (g_file_set_contents_full(path_in(folder).c_str(), text.data(), std::ssize(text),
                                 G_FILE_SET_CONTENTS_CONSISTENT, 0600, &error) == FALSE) {
      fail("{}", error->message);
    }
  }

  bool operator==(const History&) const = default;
};

class HandOver {
 public:
  HandOver(const std::string& folder, const std::vector<SpoolClaim>& claims) : folder_(absolute(folder)) {
    for (const auto& [spool, stream] : claims) {
      if (spool.empty()) continue;
      const std::string path = absolute(spool);
      if (!streams_.contains(path)) now_.claimed.push_back(path);
      streams_[path].insert(stream);
      all_streams_.insert(stream);
    }
  }

  std::vector<std::string> run() {
    try {
      if (!now_.claimed.empty()) g_mkdir_with_parents(folder_.c_str(), 0750);
      const FolderLock lock(folder_);
      before_ = History::read(folder_);
      for (const std::string& path : now_.claimed) {
        if (before_.claimed.empty() ? !exists(path) : !has(before_.claimed, path)) arrived_.push_back(path);
      }
      for (const std::string& name : spool_names_in(folder_)) {
        const std::string base = folder_ + "/" + name.substr(0, kNameSize);
        if (is_named_after_address(name) && !streams_.contains(base)) settle(folder_ + "/" + name, base);
      }
      // A site with no broker for now keeps its history, for the broker that comes next.
      if (!now_.claimed.empty() && now_ != before_) now_.write(folder_);
    } catch (const std::exception& error) {
      log_.push_back(fmt::format("Cannot look after the spools in {}: {}", folder_, error.what()));
    }
    return log_;
  }

 private:
  /// `path` is the unclaimed spool `base`, or one of the files that are named after it.
  void settle(const std::string& path, const std::string& base) {
    std::set<std::string> streams;
    const bool unread = path.ends_with(kUnreadMark);
    try {
      if (!unread) {
        for (const Message& message : Spool(path).read(0, kSampleBytes)) streams.insert(message.stream);
        if (streams.empty()) return remove_spool(path);
      }
    } catch (const SpoolDamaged&) {
      streams.clear();  // its heir sets it aside, and salvages it
    } catch (const Error& error) {
      log_.push_back(
          fmt::format("No output uses the spool {}, which cannot be opened: {}.", path, error.what()));
      return;
    }
    const std::string heir = heir_of(base, streams);
    if (heir.empty()) {
      if (!has(now_.left, base)) now_.left.push_back(base);
      log_.push_back(fmt::format(
          "Records wait in {} for an output that is gone. To send them, set an output's spool to that file.",
          path));
      return;
    }
    g_autofree gchar* unique = g_uuid_string_random();
    g_mkdir_with_parents(folder_of(heir).c_str(), 0750);
    move_spool(path, unread ? fmt::format("{}{}{}{}", heir, kDamagedMark, unique, kUnreadMark)
                            : fmt::format("{}{}{}", heir, kExtraMark, unique));
    log_.push_back(
        fmt::format("An output's address has changed: the records in {} go to the new one.", path));
  }

  /// Empty if there is none.
  [[nodiscard]] std::string heir_of(const std::string& base, const std::set<std::string>& streams) const {
    if (has(before_.left, base)) return {};
    Paths heirs = has(before_.claimed, base) || !arrived_.empty() ? arrived_ : now_.claimed;
    // An output for other cameras may be another party's. One for all cameras is not, whatever their names.
    std::erase_if(heirs, [&](const std::string& heir) {
      const std::set<std::string>& own = streams_.at(heir);
      return own != all_streams_ &&
             std::ranges::none_of(streams, [&](const std::string& stream) { return own.contains(stream); });
    });
    // Of several outputs that changed at once, the first goes to the first, and so on.
    Paths gone = before_.claimed;
    std::erase_if(gone, [&](const std::string& path) { return streams_.contains(path); });
    const auto rank = static_cast<size_t>(std::ranges::find(gone, base) - gone.begin());
    if (rank < std::min(gone.size(), arrived_.size()) && has(heirs, arrived_[rank])) return arrived_[rank];
    return heirs.empty() ? "" : heirs.front();
  }

  std::string folder_;
  std::map<std::string, std::set<std::string>> streams_;  ///< by claimed spool
  std::set<std::string> all_streams_;
  History before_;
  History now_;
  Paths arrived_;  ///< claimed now, and not before
  std::vector<std::string> log_;
};

}  // namespace

SpoolSettings default_spool(const Broker& broker, uint64_t most_bytes) {
  const Access& access = broker.access;
  const std::string name = digest(fmt::format("{}\n{}\n{}\n{}\n{}", broker.shown, broker.topic,
                                              access.username, access.client_id, access.cert_file));
  // Unlike /tmp, /var/tmp outlasts a restart.
  const char* shared = g_getenv("TMPDIR");
  if (shared == nullptr || *shared != '/') shared = "/var/tmp";
  return {.path = absolute(fmt::format("{}/sluice/spool/{}.db", g_get_user_state_dir(), name)),
          .fallback = absolute(fmt::format("{}/sluice-spool-{}/{}.db", shared, geteuid(), name)),
          .most_bytes = most_bytes};
}

std::string spool_in(const std::string& folder, const std::string& uri) {
  return fmt::format("{}/{}.db", folder, digest(Broker::without_login(uri)));
}

std::vector<std::string> hand_over_spools(const std::string& folder, const std::vector<SpoolClaim>& claims) {
  auto log = in_background([work = HandOver(folder, claims)]() mutable { return work.run(); });
  if (log.wait_for(kShortWait) == std::future_status::ready) return log.get();
  return {fmt::format("The disk under {} is slow to answer.", folder)};
}

}  // namespace sluice::brokers
