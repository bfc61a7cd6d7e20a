#include "pipelines/run/web/route.hpp"

#include "core/base/error.hpp"
#include "core/base/parse.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestBody = 8;

}  // namespace

Response content(const char* type, std::string body) {
  return {200, {{"Content-Type", type}}, std::move(body)};
}

Response json_response(const Json& json, unsigned status) {
  return {status, {{"Content-Type", kJsonType}}, json.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

Response error_response(unsigned status, const std::string& text) {
  return json_response({{"error", text}}, status);
}

Json json_in(const Request& request) {
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    require(depth <= kDeepestBody, Cause::bad_setting, "the body is nested over {} deep", kDeepestBody);
    return true;
  };
  Json body = Json::parse(request.body, is_shallow, false);
  require(!body.is_discarded(), Cause::bad_setting, "the body is not JSON");
  return body;
}

size_t count_in(const Request& request, const char* name, size_t usual, size_t most) {
  const std::string given = request.parameter(name);
  const size_t count = given.empty() ? usual : parse_number<size_t>(given).value_or(0);
  require(count >= 1 && count <= most, Cause::bad_setting, "{} must be a whole number from 1 to {}", name,
          most);
  return count;
}

size_t choice_in(const Request& request, const char* name, const std::vector<std::string>& words) {
  const std::string given = request.parameter(name);
  const auto found = given.empty() ? words.begin() : std::ranges::find(words, given);
  require(found != words.end(), Cause::bad_setting, "{} must be {}", name, joined(words, " or "));
  return static_cast<size_t>(found - words.begin());
}

}  // namespace sluice::run
