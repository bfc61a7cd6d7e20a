#include "devices/usb/transport.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <system_error>

#include "devices/usb/protocol.hpp"

namespace sluice::usb {
namespace {

class FileTransport final : public Transport {
 public:
  FileTransport(int in, int out) : in_(in), out_(out) {}
  ~FileTransport() override {
    ::close(in_);
    if (!is_socket()) ::close(out_);
  }

  void write(std::string_view piece) override {
    checked(TEMP_FAILURE_RETRY(is_socket() ? send(out_, piece.data(), piece.size(), MSG_NOSIGNAL)
                                           : ::write(out_, piece.data(), piece.size())));
  }

  std::string_view read() override {
    const size_t size = checked(TEMP_FAILURE_RETRY(::read(in_, buffer_.data(), buffer_.size())));
    require(size != 0 || !is_socket(), "the other side closed the link");
    return {buffer_.data(), size};
  }

  void close() override { shutdown(in_, SHUT_RDWR); }

 private:
  static size_t checked(ssize_t result) {
    require(result >= 0 || errno != ESHUTDOWN, "the cable was pulled, or the host reset the bus");
    if (result < 0) fail("the link failed: {}", std::generic_category().message(errno));
    return result;
  }

  [[nodiscard]] bool is_socket() const { return in_ == out_; }

  int in_;
  int out_;
  std::string buffer_ = std::string(kPieceBytes, 0);
};

}  // namespace

std::unique_ptr<Transport> file_transport(int in, int out) {
  return std::make_unique<FileTransport>(in, out);
}

void Outbox::write(std::string_view message) {
  try {
    for (size_t done = 0; done < message.size(); done += kPieceBytes) {
      transport_.write(message.substr(done, kPieceBytes));
      if (done + kPieceBytes < message.size()) ++progress_;
    }
  } catch (const Error& error) {
    on_failure_(error.what());
  }
}

}  // namespace sluice::usb
