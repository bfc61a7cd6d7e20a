#include "devices/usb/server.hpp"

#include "core/base/cancel.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "devices/usb/stick_target.hpp"

namespace sluice::usb {
namespace {

bool is_question(Kind kind) { return kind != Kind::close && kind != Kind::forget; }

}  // namespace

Server::Server(Transport& transport, uint64_t memory_bytes, Log log)
    : transport_(transport),
      log_(std::move(log)),
      cpu_(cpu::make_device()),
      welcome_(describe_this_machine(memory_bytes)),
      store_(cpu_, memory_bytes),
      outbox_(transport, [](const std::string& /*why*/) {}) {}  // the reader meets the same failure

Server::~Server() {
  transport_.close();
  session_ = 0;
}

void Server::serve() {
  Parser parser;
  while (true) {
    std::string_view piece;
    try {
      piece = transport_.read();
    } catch (const Error& error) {
      return end_session(error.what());
    }
    try {
      if (const std::optional<Message> message = parser.take(piece, message_limit_)) accept(*message);
    } catch (const Error& error) {
      // A host begins with a lone byte, which ends whatever the one before it left unfinished.
      const uint64_t session = session_;
      end_session(piece.size() == 1 ? "another host came" : error.what());
      if (session != 0) tell({Kind::goodbye, session}, error.what());
    }
  }
}

void Server::accept(const Message& message) {
  constexpr size_t kMostTasks = 4096;
  constexpr size_t kLongestNotice = 64;
  const auto [kind, session, number, version] = message.envelope;
  if (version != kProtocolVersion) {
    tell({Kind::goodbye}, {});  // its header gives ours
    fail("a message is in version {} of the protocol, not {}", version, kProtocolVersion);
  }
  require(session != 0, "a message has no session");
  if (kind == Kind::hello && session != session_) {
    end_session("another host came");
    session_ = session;
    last_number_ = 0;
    log_("a host connected");
  }
  if (session != session_) return tell({Kind::goodbye, session}, "it has restarted, or another host took it");
  if (number <= last_number_) return;
  require(number == last_number_ + 1, "message {} was lost", last_number_ + 1);
  last_number_ = number;
  if (kind == Kind::ping) return tell({Kind::answer, session, number}, {});

  const auto questions = tasks_.count_if([](const Task& task) { return is_question(task.envelope.kind); });
  require(is_question(kind) ? questions < kWindow
                            : tasks_.waiting() < kMostTasks && message.body.size() <= kLongestNotice,
          "the host sent more than it may");
  tasks_.push({message.envelope, std::string(message.body)});
}

void Server::end_session(const std::string& why) {
  if (session_.exchange(0) == 0) return;
  outbox_.clear();
  tasks_.clear();
  log_(fmt::format("the session ended after {} runs: {}", runs_.exchange(0), why));
}

void Server::tell(const Envelope& envelope, std::string_view body) {
  if (outbox_.waiting() < kWindow) outbox_.post(encode(envelope, body));
}

void Server::answer(const Task& task) {
  Envelope reply{Kind::answer, task.envelope.session, task.envelope.number};
  std::string message;
  try {
    const Cancellable with_the_session([&] { return session_ == reply.session; });
    message = encode(reply, perform(task));
  } catch (const std::exception& error) {
    reply.kind = Kind::refusal;
    message = encode(reply, dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "it ran out of memory"
                                                                                   : error.what());
  }
  message_limit_ = store_.message_limit();
  if (!is_question(task.envelope.kind)) return;
  outbox_.wait_until_empty();
  if (session_ == reply.session) outbox_.post(std::move(message));
}

std::string Server::perform(const Task& task) {
  switch (task.envelope.kind) {
    case Kind::hello: store_.begin_session(); return to_bytes(welcome_);
    case Kind::open: return to_bytes(store_.open(from_body<Open>(task.body)));
    case Kind::upload: store_.upload(task.body); return {};
    case Kind::run: ++runs_; return to_bytes(store_.run(from_body<Run>(task.body)));
    case Kind::close: store_.close(task.body); return {};
    case Kind::forget: store_.forget(from_body<uint64_t>(task.body)); return {};
    default: fail("only a stick sends such a message");
  }
}

}  // namespace sluice::usb
