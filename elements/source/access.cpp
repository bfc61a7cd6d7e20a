#include "elements/source/access.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "elements/base/login.hpp"
#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"
#include "elements/source/plumbing.hpp"
#include "elements/source/rtsp_login.hpp"
#include "elements/source/rtsp_percent.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

constexpr uint64_t kLargestPem = 4 << 20;

void configure_rtsp(GstElement* source, const Access& access) {
  keep_percent_signs(source, access.address.uri);
  // Lost UDP packets smear a picture, and UDP would carry the video outside TLS. rtspu:// asks for UDP.
  const std::string& scheme = access.address.scheme;
  if (scheme == "rtsp" || scheme == "rtsps")
    gst_util_set_object_arg(G_OBJECT(source), "protocols", scheme == "rtsp" ? "tcp" : "tcp+tls");
  const auto accept = [source, access](GTlsConnection* /*connection*/, GTlsCertificate* certificate,
                                       GTlsCertificateFlags /*errors*/) {
    const bool trusted = !access.tls_verify || access.is_pinned(certificate);
    if (!trusted) post_error(source, kUntrustedCertificate);
    return gboolean{trusted};
  };
  connect_signal(source, "accept-certificate", accept);
  if (!access.address.user.empty()) attach_rtsp_login(source, access.address.user, access.address.password);
}

/// A playlist's demuxer reads whatever its parts' addresses say, a file of this machine too.
void keep_to_web(GstElement* element) {
  if (!GST_IS_URI_HANDLER(element) || gst_uri_handler_get_uri_type(GST_URI_HANDLER(element)) != GST_URI_SRC)
    return;
  if (scheme_of(take_string(gst_uri_handler_get_uri(GST_URI_HANDLER(element)))).starts_with("http")) return;
  for (const PadPtr& pad : items_of<GstPad>(gst_element_iterate_src_pads(element))) drop_buffers(pad.get());
  fail("Its playlist names a part that is not on the web.");
}

}  // namespace

Access::Access(const SourceSettings& settings)
    : address(settings.uri), ca_file(settings.ca_file), tls_verify(settings.tls_verify) {
  if (address.is_rtsp()) register_rtsp_login();
  if (!settings.password_file.empty()) {
    require(!address.user.empty(), "password-file needs a user in the uri, as in rtsp://admin@host/path");
    require(address.password.empty(), "the password is given twice: in the uri and as password-file");
    address.password = read_password(settings.password_file);
  }
  if (ca_file.empty()) return;
  require(address.scheme.starts_with("rtsps") || address.scheme == "https",
          "ca-file is for rtsps:// and https:// addresses");
  require(read_file(ca_file, kLargestPem).find("-----BEGIN CERTIFICATE") != std::string::npos,
          "{} is not a PEM file of certificates", ca_file);
  GList* list = g_tls_certificate_list_new_from_file(ca_file.c_str(), nullptr);
  for (GList* item = list; item != nullptr; item = item->next)
    certificates_.emplace_back(static_cast<GTlsCertificate*>(item->data), g_object_unref);
  g_list_free(list);
  require(!certificates_.empty(), "the certificates in {} are damaged, or glib-networking is not installed",
          ca_file);
}

bool Access::is_pinned(GTlsCertificate* certificate) const {
  return std::ranges::any_of(certificates_, [&](const auto& own) {
    return g_tls_certificate_is_same(own.get(), certificate) != FALSE;
  });
}

void Access::configure(GstElement* source) const {
  if (!ca_file.empty() && has_property(source, "tls-database")) {
    const ObjectPtr<GTlsDatabase> database(g_tls_file_database_new(
        take_string(g_canonicalize_filename(ca_file.c_str(), nullptr)).c_str(), nullptr));
    g_object_set(source, "tls-database", database.get(), nullptr);
  }
  if (!tls_verify && has_property(source, "ssl-strict")) g_object_set(source, "ssl-strict", FALSE, nullptr);
  if (!tls_verify && has_property(source, "tls-validation-flags"))
    g_object_set(source, "tls-validation-flags", 0, nullptr);
  if (address.is_rtsp()) {
    configure_rtsp(source, *this);
    return;
  }
  for (const auto& [user, password] : {std::pair{"user-id", "user-pw"}, {"username", "password"}}) {
    if (!address.user.empty() && has_property(source, password))
      g_object_set(source, user, address.user.c_str(), password, address.password.c_str(), nullptr);
  }
}

GstElement* Access::add_decodebin(GstElement* pipeline) const {
  GstElement* bin = add_element(pipeline, "uridecodebin");
  g_object_set(bin, "uri", address.uri.c_str(), nullptr);
  connect_signal(bin, "source-setup", [access = *this](GstElement* source) { access.configure(source); });
  if (address.is_http())
    connect_signal(bin, "deep-element-added",
                   [](GstBin* /*parent*/, GstElement* element) { keep_to_web(element); });
  return bin;
}

}  // namespace sluice::gst
