#include "core/media/catalogue/sources.hpp"

#include <algorithm>
#include <filesystem>
#include <pugixml.hpp>
#include <string_view>

#include "core/base/environment.hpp"
#include "core/base/error.hpp"

namespace sluice {
namespace {

constexpr std::string_view kHuggingFace = "https://huggingface.co/";
constexpr std::string_view kPyPi = "https://files.pythonhosted.org/";
constexpr size_t kMaxIndexPageBytes = 32 << 20;

/// The address or the folder in an environment variable.
std::optional<Url> setting(const char* name) {
  const std::string value = environment(name);
  if (value.empty()) return std::nullopt;
  if (value.find("://") != std::string::npos) return in_context(name, [&] { return Url(value); });
  std::error_code error;
  return Url::of_file(std::filesystem::absolute(value, error));
}

/// The link to a file on a project's page in a package index (PEP 503). Empty if there is none.
std::string link_to(const std::string& file, const std::string& page) {
  for (size_t start = 0; (start = page.find("href=", start)) != std::string::npos;) {
    start += std::string_view("href=").size();
    // The page is HTML, which an XML parser may refuse, but one attribute reads the same in both.
    const size_t end = page.find(page[start], start + 1);
    pugi::xml_document anchor;
    anchor.load_string(fmt::format("<a href={}/>", page.substr(start, end - start + 1)).c_str());
    const std::string link = anchor.first_child().first_attribute().value();
    if (("/" + link.substr(0, link.find_first_of("?#"))).ends_with("/" + file)) return link;
    start = end;
  }
  return {};
}

Url find_in_index(const Url& index, const std::string& wheel) {
  // A wheel's name starts with its project's, in which every separator has become an underscore.
  std::string project = wheel.substr(0, wheel.find('-'));
  std::ranges::replace(project, '_', '-');
  const Url address = index.below(project + "/");
  return in_context(address.shown(), [&] {
    std::string page;
    const Url last = download(address, [&](std::string_view piece) {
      page += piece;
      require(page.size() <= kMaxIndexPageBytes, "it is too long to be a page of a package index");
    });
    const std::string link = link_to(wheel, page);
    require(!link.empty(), Cause::not_found, "this index, which PIP_INDEX_URL names, has no {}", wheel);
    return last.follow(link);
  });
}

}  // namespace

std::optional<Url> model_mirror() { return setting("SLUICE_MODEL_MIRROR"); }

Url source_of(const std::string& url) {
  if (url.starts_with(kHuggingFace)) {
    if (const auto endpoint = setting("HF_ENDPOINT")) return endpoint->below(url.substr(kHuggingFace.size()));
  } else if (url.starts_with(kPyPi)) {
    if (const auto index = setting("PIP_INDEX_URL"))
      return find_in_index(*index, url.substr(url.rfind('/') + 1));
  }
  return Url(url);
}

}  // namespace sluice
