#include "pipelines/run/web/client.hpp"

#include <sys/socket.h>

#include <utility>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "elements/base/login.hpp"

namespace sluice::run {

Request Client::request() const {
  GUri* uri = soup_server_message_get_uri(message);
  Request request{soup_server_message_get_method(message), g_uri_get_path(uri)};
  const auto add = [](const char* name, const char* value, gpointer to) noexcept {
    static_cast<Headers*>(to)->emplace(gst::take_string(g_ascii_strdown(name, -1)), value);
  };
  soup_message_headers_foreach(soup_server_message_get_request_headers(message), add, &request.headers);
  for (std::string pair : split(g_uri_get_query(uri) != nullptr ? g_uri_get_query(uri) : "", "&")) {
    std::ranges::replace(pair, '+', ' ');
    const size_t equals = std::min(pair.find('='), pair.size());
    request.query.emplace(unescaped(pair.substr(0, equals)),
                          unescaped(pair.substr(std::min(equals + 1, pair.size()))));
  }
  const SoupMessageBody* body = soup_server_message_get_request_body(message);
  if (body->data != nullptr) request.body.assign(body->data, static_cast<size_t>(body->length));
  return request;
}

void Client::set_headers(const Headers& headers) const {
  for (const auto& [name, value] : headers)
    soup_message_headers_replace(soup_server_message_get_response_headers(message), name.c_str(),
                                 value.c_str());
}

void Client::refuse_body() {
  const std::string body =
      fmt::format(R"({{"error":"a body must state its length, of at most {} bytes"}})", kLargestBody);
  const std::string refusal = fmt::format(
      "HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\nContent-Length: "
      "{}\r\nConnection: close\r\n\r\n{}",
      body.size(), body);
  g_pollable_output_stream_write_nonblocking(
      G_POLLABLE_OUTPUT_STREAM(g_io_stream_get_output_stream(stream.get())), refusal.data(), refusal.size(),
      nullptr, nullptr);
  drop();
}

/// libsoup has no call that ends one connection, but closes it on finding that the socket has been shut.
void Client::drop() {
  phase = Phase::dropped;
  g_socket_shutdown(socket.get(), TRUE, TRUE, nullptr);
  if (!paused) return;
  soup_server_message_set_status(message, SOUP_STATUS_SERVICE_UNAVAILABLE, nullptr);
  soup_message_body_complete(soup_server_message_get_response_body(message));
  resume();
}

void Client::reset() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(g_socket_get_fd(socket.get()), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  drop();
}

void Client::respond(Response response) {
  soup_server_message_set_status(message, response.status, nullptr);
  set_headers(response.headers);
  next_piece = std::move(response.next_piece);
  SoupMessageHeaders* headers = soup_server_message_get_response_headers(message);
  if (!next_piece) response.length = response.body.size();
  if (response.length) {
    soup_message_headers_set_content_length(headers, static_cast<goffset>(*response.length));
  } else {
    const bool has_chunks = soup_server_message_get_http_version(message) != SOUP_HTTP_1_0;
    soup_message_headers_set_encoding(headers, has_chunks ? SOUP_ENCODING_CHUNKED : SOUP_ENCODING_EOF);
  }
  if (response.length == response.body.size()) next_piece = nullptr;
  send(response.body);
}

void Client::send(const std::string& piece) {
  SoupMessageBody* body = soup_server_message_get_response_body(message);
  soup_message_body_set_accumulate(body, FALSE);
  piece.empty() ? soup_message_body_complete(body)
                : soup_message_body_append(body, SOUP_MEMORY_COPY, piece.data(), piece.size());
  if (piece.empty()) next_piece = nullptr;
  resume();
}

void Client::pause() {
  if (!std::exchange(paused, true)) soup_server_message_pause(message);
}

void Client::resume() {
  if (std::exchange(paused, false)) soup_server_message_unpause(message);
}

}  // namespace sluice::run
