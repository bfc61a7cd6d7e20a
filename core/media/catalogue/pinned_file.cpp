#include "core/media/catalogue/pinned_file.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "core/base/cancel.hpp"
#include "core/base/errno_cause.hpp"
#include "core/base/error.hpp"

namespace sluice {
namespace {

void require_written(bool written, const std::string& path) {
  if (written) return;
  const int number = errno;
  fail(cause_of_errno(number, Cause::cannot_write), "cannot write to {}: {}", path,
       std::generic_category().message(number));
}

void for_each_piece(const std::string& path, const auto& receive) {
  std::ifstream file(path, std::ios::binary);
  std::string piece(1 << 20, '\0');
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    Cancellable::check();
    receive(std::string_view(piece).substr(0, file.gcount()));
  }
  require(file.eof(), Cause::cannot_read, "cannot read {}", path);
}

std::string sha256_of_file(const std::string& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(hash && EVP_DigestInit(hash.get(), EVP_sha256()) == 1, "OpenSSL has no SHA-256");
  for_each_piece(path,
                 [&](std::string_view piece) { EVP_DigestUpdate(hash.get(), piece.data(), piece.size()); });
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  EVP_DigestFinal(hash.get(), sum.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(sum, ""));
}

}  // namespace

PinnedFile::PinnedFile(std::string folder, Pin pin)
    : folder_(std::move(folder)), pin_(std::move(pin)), file_(nullptr, std::fclose) {
  // Filling the disk to find out would make other writers fail too.
  std::error_code unknown;
  const uint64_t room = std::filesystem::space(folder_, unknown).available;
  require(room >= 2 * pin_.bytes, Cause::no_space, "this needs {} bytes in {}, and only {} are free",
          2 * pin_.bytes, folder_, room);
  std::string name = folder_ + "/.download-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  require_written(descriptor >= 0, folder_);
  unlink(name.c_str());
  file_.reset(fdopen(descriptor, "wb"));
  require_written(file_ != nullptr, folder_);
}

void PinnedFile::append(std::string_view bytes) {
  size_ += bytes.size();
  require(size_ <= pin_.bytes, Cause::bad_model, "it has more than the expected {} bytes", pin_.bytes);
  require_written(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size(), folder_);
}

void PinnedFile::finish() {
  require_written(std::fflush(file_.get()) == 0, folder_);
  const std::string sha256 = sha256_of_file(path());
  require(size_ == pin_.bytes && sha256 == pin_.sha256, Cause::bad_model,
          "it has {} bytes with SHA-256 {}, but the catalogue expects {} bytes with {}", size_, sha256,
          pin_.bytes, pin_.sha256);
}

std::string PinnedFile::path() const { return fmt::format("/proc/self/fd/{}", fileno(file_.get())); }

void PinnedFile::save_as(const std::string& target) const {
  const decltype(file_) copy(std::fopen(target.c_str(), "wbe"), std::fclose);
  require_written(copy != nullptr, target);
  for_each_piece(path(), [&](std::string_view piece) {
    require_written(std::fwrite(piece.data(), 1, piece.size(), copy.get()) == piece.size(), target);
  });
  require_written(std::fflush(copy.get()) == 0 && fsync(fileno(copy.get())) == 0, target);
}

bool matches(const Pin& pin, const std::string& path) {
  std::error_code error;
  return std::filesystem::file_size(path, error) == pin.bytes && sha256_of_file(path) == pin.sha256;
}

}  // namespace sluice
