#include "pipelines/run/web/http_server.hpp"

#include <libsoup/soup.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>
#include <vector>

#include "core/base/error.hpp"
#include "pipelines/run/secrets.hpp"
#include "pipelines/run/web/client.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// For the whole of a request, and then for each step of its response.
constexpr Clock::duration kRequestTimeout = 10s;
constexpr Clock::duration kResponseTimeout = 60s;
/// Of clients that are asking, and again of those that are being answered.
constexpr rlim_t kMostClients = 256;
/// A stream that has nothing to send is asked again after this. It bounds the rate of live video too.
constexpr guint kPollMs = 50;

struct Release {
  void operator()(void* object) const { g_object_unref(object); }
  void operator()(GMainContext* context) const { g_main_context_unref(context); }
  void operator()(GMainLoop* loop) const { g_main_loop_unref(loop); }
};
template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Most of the descriptors are left to the cameras.
size_t most_clients() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur / 16, 1, kMostClients);
}

Owned<GSocket> listen_on(const Endpoint& endpoint) {
  g_autoptr(GError) error = nullptr;
  const Owned<GResolver> resolver(g_resolver_get_default());
  const std::unique_ptr<GList, decltype(&g_resolver_free_addresses)> found(
      g_resolver_lookup_by_name(resolver.get(), endpoint.host.c_str(), nullptr, &error),
      g_resolver_free_addresses);
  for (const GList* item = found.get(); item != nullptr; item = item->next) {
    g_clear_error(&error);
    const Owned<GSocketAddress> address(g_inet_socket_address_new(G_INET_ADDRESS(item->data), endpoint.port));
    Owned<GSocket> socket(g_socket_new(g_socket_address_get_family(address.get()), G_SOCKET_TYPE_STREAM,
                                       G_SOCKET_PROTOCOL_TCP, &error));
    if (!socket) continue;
    g_socket_set_blocking(socket.get(), FALSE);
    g_socket_set_listen_backlog(socket.get(), SOMAXCONN);
    if (g_socket_bind(socket.get(), address.get(), TRUE, &error) != FALSE &&
        g_socket_listen(socket.get(), &error) != FALSE)
      return socket;
  }
  fail("cannot listen on {}: {}", endpoint.text(), error != nullptr ? error->message : "no such host");
}

/// What `make` gives, or its error as a response.
template <class Make>
auto or_error(const Make& make) -> decltype(make()) {
  try {
    return make();
  } catch (const std::exception& error) {
    return text_response(SOUP_STATUS_INTERNAL_SERVER_ERROR, without_secrets(error.what()));
  }
}

}  // namespace

Certificate read_certificate(const std::string& cert_file, const std::string& key_file) {
  g_autoptr(GError) error = nullptr;
  GTlsCertificate* certificate =
      g_tls_certificate_new_from_files(cert_file.c_str(), key_file.c_str(), &error);
  if (certificate == nullptr)
    fail(Cause::bad_setting, "cannot use {} and its key for TLS: {}", cert_file, error->message);
  return {certificate, g_object_unref};
}

/// It accepts connections itself, since libsoup's listener has neither a limit nor timeouts.
class HttpServer::Loop {
 public:
  Loop(const Endpoint& endpoint, Certificate certificate, Headers common, Handler handler)
      : certificate_(std::move(certificate)),
        common_(std::move(common)),
        handler_(std::move(handler)),
        listener_(listen_on(endpoint)) {
    common_["Connection"] = "close";
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  [[nodiscard]] int port() const {
    const Owned<GSocketAddress> address(g_socket_get_local_address(listener_.get(), nullptr));
    return g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(address.get()));
  }

  void set_certificate(Certificate certificate) {
    post([this, certificate = std::move(certificate)] { certificate_ = certificate; });
  }

 private:
  void run(const std::stop_token& stop) {
    // From within the loop, since one that is not running yet would forget it.
    const std::stop_callback quit(stop, [this] { post([this] { g_main_loop_quit(main_loop_.get()); }); });
    g_main_context_push_thread_default(context_.get());
    server_.reset(soup_server_new("raw-paths", TRUE, nullptr));
    g_signal_connect(server_.get(), "request-started", G_CALLBACK(on_started), this);
    soup_server_add_handler(server_.get(), nullptr, on_request, this, nullptr);
    attach(g_timeout_source_new(1000), on_second);
    accept_clients();
    g_main_loop_run(main_loop_.get());
    soup_server_disconnect(server_.get());
    server_.reset();
    g_main_context_pop_thread_default(context_.get());
  }

  void accept_clients() {
    attach(g_socket_create_source(listener_.get(), G_IO_IN, nullptr), G_SOURCE_FUNC(on_connection));
  }

  void attach(GSource* source, GSourceFunc callback) {
    g_source_set_callback(source, callback, this, nullptr);
    g_source_attach(source, context_.get());
    g_source_unref(source);
  }

  /// One for each turn of the loop, so that a flood of new clients cannot crowd out those that are there.
  static gboolean on_connection(GSocket* listener, GIOCondition /*condition*/, Loop* self) noexcept {
    g_autoptr(GError) error = nullptr;
    if (Owned<GSocket> socket{g_socket_accept(listener, nullptr, &error)}) self->admit(std::move(socket));
    if (error == nullptr || error->code == G_IO_ERROR_WOULD_BLOCK) return G_SOURCE_CONTINUE;
    // With no descriptor to be had, the connection stays in the queue and the loop would spin.
    self->attach(g_timeout_source_new(50), [](gpointer loop) {
      static_cast<Loop*>(loop)->accept_clients();
      return G_SOURCE_REMOVE;
    });
    return G_SOURCE_REMOVE;
  }

  void admit(Owned<GSocket> socket) {
    const Owned<GSocketAddress> local(g_socket_get_local_address(socket.get(), nullptr));
    const Owned<GSocketAddress> remote(g_socket_get_remote_address(socket.get(), nullptr));
    if (!local || !remote) return;  // it has left already
    make_room(Client::Phase::asking);
    make_room(Client::Phase::answered);
    Owned<GIOStream> stream(G_IO_STREAM(g_socket_connection_factory_create_connection(socket.get())));
    if (certificate_) stream.reset(g_tls_server_connection_new(stream.get(), certificate_.get(), nullptr));
    if (!stream) return;
    newcomer_ = std::make_shared<Client>();
    newcomer_->deadline = Clock::now() + kRequestTimeout;
    newcomer_->socket.reset(socket.release());
    newcomer_->stream.reset(g_object_ref(stream.get()));
    soup_server_accept_iostream(server_.get(), stream.get(), local.get(), remote.get(), nullptr);
  }

  /// The two phases are limited apart, so that neither kind of client can take the other's place.
  void make_room(Client::Phase phase) {
    std::vector<Client*> found;
    for (const auto& [message, client] : clients_) {
      if (client->phase == phase) found.push_back(client.get());
    }
    while (found.size() >= most_clients_) {
      const auto stalest = std::ranges::min_element(found, {}, &Client::deadline);
      (*stalest)->reset();
      found.erase(stalest);
    }
  }

  static gboolean on_second(gpointer self) noexcept {
    for (const auto& [message, client] : static_cast<Loop*>(self)->clients_) {
      // A long clip may take minutes to convert.
      const bool is_excused =
          client->paused && client->lane == &static_cast<Loop*>(self)->lane(SlowResponse::Lane::conversions);
      if (client->phase != Client::Phase::dropped && !is_excused && Clock::now() > client->deadline)
        client->reset();
    }
    return G_SOURCE_CONTINUE;
  }

  /// libsoup calls it as it takes the connection over.
  static void on_started(SoupServer* /*server*/, SoupServerMessage* message, Loop* self) noexcept {
    const auto client = self->clients_[message] = std::move(self->newcomer_);
    client->message = message;
    client->set_headers(self->common_);
    g_signal_connect(message, "got-headers", G_CALLBACK(on_headers), client.get());
    g_signal_connect(message, "wrote-body-data", G_CALLBACK(on_progress), client.get());
    g_signal_connect(message, "wrote-chunk", G_CALLBACK(on_piece_sent), self);
    const auto forget = [](gpointer loop, GObject* freed) {
      static_cast<Loop*>(loop)->clients_.erase(reinterpret_cast<SoupServerMessage*>(freed));
    };
    g_object_weak_ref(G_OBJECT(message), forget, self);
  }

  /// libsoup reads all of a body before it answers, and would not return to the loop while one pours in.
  static void on_headers(SoupServerMessage* message, Client* client) noexcept {
    SoupMessageHeaders* headers = soup_server_message_get_request_headers(message);
    if (soup_message_headers_get_encoding(headers) != SOUP_ENCODING_CHUNKED &&
        soup_message_headers_get_content_length(headers) <= goffset{kLargestBody})
      return;
    client->refuse_body();
  }

  static void on_request(SoupServer* /*server*/, SoupServerMessage* message, const char* /*path*/,
                         GHashTable* /*query*/, gpointer loop) noexcept {
    Loop& self = *static_cast<Loop*>(loop);
    Client& client = *self.clients_.at(message);
    if (client.phase == Client::Phase::dropped) return;
    client.phase = Client::Phase::answered;
    client.deadline = Clock::now() + kResponseTimeout;
    auto answer = or_error([&] { return self.handler_(client.request()); });
    // Ranges are the handler's to serve.
    soup_message_headers_remove(soup_server_message_get_request_headers(message), "Range");
    if (auto* response = std::get_if<Response>(&answer)) {
      client.respond(std::move(*response));
      return;
    }
    const SlowResponse& slow = std::get<SlowResponse>(answer);
    client.lane = &self.lane(slow.lane);
    if (client.lane->waiting() > 2 * self.most_clients_) {
      client.respond(text_response(SOUP_STATUS_SERVICE_UNAVAILABLE, "Too many requests are waiting."));
      return;
    }
    self.on_lane(
        client, [make = slow.make] { return or_error(make); }, &Client::respond);
  }

  static void on_progress(SoupServerMessage* /*message*/, guint /*bytes*/, Client* client) noexcept {
    client->deadline = Clock::now() + kResponseTimeout;
  }

  static void on_piece_sent(SoupServerMessage* message, Loop* self) noexcept {
    Client& client = *self->clients_.at(message);
    if (!client.next_piece) return;
    client.phase == Client::Phase::dropped ? client.send({}) : self->fetch_piece(client);
  }

  void fetch_piece(Client& client) {
    struct Fetched {
      Response::Piece piece;
      bool failed = false;
    };
    const auto read = [next = client.next_piece]() -> Fetched {
      try {
        return {next()};
      } catch (const std::exception&) {
        return {.failed = true};
      }
    };
    on_lane(client, read, [this](Client& waiting, const Fetched& fetched) {
      if (fetched.failed) return waiting.reset();  // so that the client sees it to be short
      if (!fetched.piece || !fetched.piece->empty()) return waiting.send(fetched.piece.value_or(""));
      post(
          [this, weak = waiting.weak_from_this()] {
            const std::shared_ptr<Client> still = weak.lock();
            if (still && still->phase != Client::Phase::dropped) fetch_piece(*still);
          },
          kPollMs);
    });
  }

  TaskQueue<>& lane(SlowResponse::Lane which) { return lanes_.at(static_cast<size_t>(which)); }

  /// Calls `make` on the client's lane, and then hands its result to the client on the loop. Neither is done
  /// for a client that has gone.
  template <class Make, class Take>
  void on_lane(Client& client, Make make, Take take) {
    client.pause();
    client.lane->push([this, weak = client.weak_from_this(), make = std::move(make), take] {
      if (weak.expired()) return;
      post([weak, take, result = make()]() mutable {
        const std::shared_ptr<Client> waiting = weak.lock();
        if (waiting && waiting->phase != Client::Phase::dropped)
          std::invoke(take, *waiting, std::move(result));
      });
    });
  }

  void post(std::function<void()> task, guint delay_ms = 0) {
    using Task = std::function<void()>;
    const auto call = [](gpointer data) noexcept {
      (*static_cast<Task*>(data))();
      return G_SOURCE_REMOVE;
    };
    g_autoptr(GSource) timer = g_timeout_source_new(delay_ms);
    g_source_set_callback(timer, call, new Task(std::move(task)),
                          [](gpointer data) { delete static_cast<Task*>(data); });
    g_source_attach(timer, context_.get());
  }

  Certificate certificate_;
  Headers common_;
  Handler handler_;
  size_t most_clients_ = most_clients();
  Owned<GSocket> listener_;
  std::shared_ptr<Client> newcomer_;
  std::map<SoupServerMessage*, std::shared_ptr<Client>> clients_;
  Owned<SoupServer> server_;
  Owned<GMainContext> context_{g_main_context_new()};
  Owned<GMainLoop> main_loop_{g_main_loop_new(context_.get(), FALSE)};
  std::array<TaskQueue<>, 7> lanes_{TaskQueue<>("sluice-status"),  TaskQueue<>("sluice-pictures"),
                                    TaskQueue<>("sluice-files"),   TaskQueue<>("sluice-search"),
                                    TaskQueue<>("sluice-changes"), TaskQueue<>("sluice-probes"),
                                    TaskQueue<>("sluice-convert")};
  std::jthread thread_;
};

HttpServer::HttpServer(const Endpoint& endpoint, Certificate certificate, Headers common, Handler handler)
    : loop_(std::make_unique<Loop>(endpoint, std::move(certificate), std::move(common), std::move(handler))) {
}

HttpServer::~HttpServer() = default;

void HttpServer::set_certificate(Certificate certificate) { loop_->set_certificate(std::move(certificate)); }

int HttpServer::port() const { return loop_->port(); }

}  // namespace sluice::run
