#include "core/media/catalogue/download.hpp"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"

namespace sluice {
namespace {

constexpr long kStallSeconds = 60;
constexpr long kStallBytesPerSecond = 100;

/// An address, as libcurl parses it.
class UrlParts {
 public:
  explicit UrlParts(const std::string& text) { set(CURLUPART_URL, text.c_str()); }

  /// Null removes the part. A whole address may be relative to the one that is there.
  void set(CURLUPart part, const char* value, unsigned flags = 0) {
    const CURLUcode code = curl_url_set(handle_.get(), part, value, flags);
    require(code == CURLUE_OK, Cause::bad_setting, "not an http or https address: {}",
            curl_url_strerror(code));
  }

  /// Empty if it is absent.
  [[nodiscard]] std::string get(CURLUPart part) const {
    char* value = nullptr;
    curl_url_get(handle_.get(), part, &value, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return value != nullptr ? value : "";
  }

  [[nodiscard]] std::string server() const {
    return fmt::format("{}://{}:{}", get(CURLUPART_SCHEME), get(CURLUPART_HOST), get(CURLUPART_PORT));
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_{curl_url(), curl_url_cleanup};
};

/// libcurl's callbacks, which keep an exception until it has returned.
struct Transfer {
  const std::function<void(std::string_view)>* receive;
  std::exception_ptr error;

  bool succeeds(const auto& action) noexcept {
    try {
      action();
    } catch (...) {
      error = std::current_exception();
    }
    return !error;
  }

  static size_t on_data(char* data, size_t /*always 1*/, size_t count, void* user) {
    auto& self = *static_cast<Transfer*>(user);
    return self.succeeds([&] { (*self.receive)({data, count}); }) ? count : CURL_WRITEFUNC_ERROR;
  }

  /// Called about once a second, even while nothing arrives.
  static int on_tick(void* user, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*upload's total*/,
                     curl_off_t /*uploaded*/) {
    return static_cast<Transfer*>(user)->succeeds(Cancellable::check) ? 0 : 1;
  }
};

Cause cause_of_failure(CURLcode code, long status) {
  if (code == CURLE_FILE_COULDNT_READ_FILE || status == 404 || status == 410) return Cause::not_found;
  return status == 401 || status == 403 ? Cause::not_allowed : Cause::cannot_read;
}

}  // namespace

Url::Url(const std::string& text) : text_(text) {
  const std::string scheme = UrlParts(text).get(CURLUPART_SCHEME);
  require(scheme == "http" || scheme == "https" || scheme == "file", Cause::bad_setting,
          "{} is not an http or https address", shown());
}

Url Url::of_file(const std::string& path) {
  UrlParts parts("file:///");
  parts.set(CURLUPART_PATH, path.c_str(), CURLU_URLENCODE);
  return Url(parts.get(CURLUPART_URL));
}

Url Url::follow(const std::string& link) const {
  const UrlParts page(text_);
  UrlParts target(text_);
  target.set(CURLUPART_URL, link.c_str());
  for (const CURLUPart part : {CURLUPART_USER, CURLUPART_PASSWORD}) {
    if (target.server() == page.server() && !page.get(part).empty()) target.set(part, page.get(part).c_str());
  }
  return Url(target.get(CURLUPART_URL));
}

Url Url::below(const std::string& path) const {
  UrlParts parts(text_);
  const std::string folder = parts.get(CURLUPART_PATH);
  parts.set(CURLUPART_PATH, (folder + (folder.ends_with('/') ? "" : "/") + path).c_str());
  return Url(parts.get(CURLUPART_URL));
}

std::string Url::shown() const {
  UrlParts parts(text_);
  for (const CURLUPart part : {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY, CURLUPART_FRAGMENT})
    parts.set(part, nullptr);
  return parts.get(CURLUPART_URL);
}

Url download(const Url& url, const std::function<void(std::string_view)>& receive) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  require(curl != nullptr, "libcurl did not start");
  Transfer transfer{.receive = &receive};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, url.text().c_str());
  set(CURLOPT_USERAGENT, "Sluice");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_QUICK_EXIT, 1L);  // or a stop would wait for a name server that does not answer
  set(CURLOPT_CONNECTTIMEOUT, kStallSeconds);
  set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_data);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  set(CURLOPT_XFERINFODATA, &transfer);

  const CURLcode code = curl_easy_perform(curl.get());
  if (transfer.error) std::rethrow_exception(transfer.error);
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  require(code == CURLE_OK, cause_of_failure(code, status), "{}",
          detail[0] != '\0' ? detail.data() : curl_easy_strerror(code));
  const char* last = nullptr;
  curl_easy_getinfo(curl.get(), CURLINFO_EFFECTIVE_URL, &last);
  return url.follow(last);
}

}  // namespace sluice
