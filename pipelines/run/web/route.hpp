#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "pipelines/run/web/http_server.hpp"

namespace sluice::run {

/// One method at one address. An Error that leaves it becomes a response, by its cause.
struct Route {
  /// What stood for the pattern's stars, decoded.
  using Names = std::vector<std::string>;

  std::string_view method;
  std::string_view pattern;             ///< a * stands for one part of a path
  std::vector<std::string> parameters;  ///< that its query may have; for the page's own, any
  SlowResponse::Lane lane;
  std::function<Response(const Request&, const Names&)> answer;
};
using Routes = std::vector<Route>;

inline constexpr const char* kJsonType = "application/json; charset=utf-8";

Response content(const char* type, std::string body);
Response json_response(const nlohmann::json& json, unsigned status = 200);
Response error_response(unsigned status, const std::string& text);

/// The request's body. Fails if that is not JSON, or is nested deeper than any of ours.
nlohmann::json json_in(const Request& request);
/// A whole number from 1 to `most`.
size_t count_in(const Request& request, const char* name, size_t usual, size_t most);
/// Which of the words it is; 0 if it is not given.
size_t choice_in(const Request& request, const char* name, const std::vector<std::string>& words);

}  // namespace sluice::run
