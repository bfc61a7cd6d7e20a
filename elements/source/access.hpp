#pragma once

#include <gio/gio.h>

#include <memory>
#include <vector>

#include "elements/base/handles.hpp"
#include "elements/source/address.hpp"
#include "elements/source/settings.hpp"

namespace sluice::gst {

/// What it takes to be let in at an address: the login, and the certificates to trust.
struct Access {
  /// Reads the password's and the certificates' files. Fails if they are bad, or do not suit the address.
  explicit Access(const SourceSettings& settings);

  /// Gives the login and the certificates to the GStreamer element that reads the address.
  void configure(GstElement* source) const;
  /// Adds a uridecodebin that reads the address with them.
  GstElement* add_decodebin(GstElement* pipeline) const;
  /// Whether this very certificate is in `ca_file`. A camera's own seldom bears its name, and need not.
  [[nodiscard]] bool is_pinned(GTlsCertificate* certificate) const;

  Address address;  ///< with the password from the file, if there is one
  std::string ca_file;
  bool tls_verify;

 private:
  std::vector<std::shared_ptr<GTlsCertificate>> certificates_;
};

inline constexpr const char* kUntrustedCertificate =
    "Its TLS certificate is not trusted. Save that certificate as a PEM file, and name it in ca-file.";

}  // namespace sluice::gst
