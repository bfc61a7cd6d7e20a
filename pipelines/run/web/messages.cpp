#include "pipelines/run/web/messages.hpp"

namespace sluice::run {

std::string Request::header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

std::string Request::parameter(const std::string& name) const {
  return query.contains(name) ? query.find(name)->second : "";
}

Response text_response(unsigned status, const std::string& text) {
  return {status, {{"Content-Type", "text/plain; charset=utf-8"}}, text + "\n"};
}

}  // namespace sluice::run
