#include "elements/source/rtsp_login.hpp"

#include <gst/rtsp/gstrtspextension.h>
#include <gst/rtsp/rtsp.h>

#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.hpp"
#include "elements/source/plumbing.hpp"
#include "elements/source/rtsp_percent.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

std::string lower(const char* text) { return take_string(g_ascii_strdown(text, -1)); }

std::string quoted_string(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return '"' + escaped + '"';
}

/// One `WWW-Authenticate: Digest` header.
struct Challenge {
  std::map<std::string, std::string> fields;

  [[nodiscard]] std::string field(const char* name, const char* usual = "") const {
    const auto found = fields.find(name);
    return found != fields.end() ? found->second : usual;
  }

  [[nodiscard]] std::string algorithm() const { return lower(field("algorithm", "MD5").c_str()); }

  [[nodiscard]] std::optional<GChecksumType> hash() const {
    const std::string name = algorithm();
    if (name == "md5" || name == "md5-sess") return G_CHECKSUM_MD5;
    if (name == "sha-256" || name == "sha256" || name == "sha-256-sess") return G_CHECKSUM_SHA256;
    return std::nullopt;
  }

  [[nodiscard]] bool suits_rtspsrc() const { return algorithm() == "md5" && !fields.contains("qop"); }

  /// The header's fields that a client sends back as they came.
  [[nodiscard]] std::string echo() const {
    std::string text =
        fmt::format("realm={}, nonce={}", quoted_string(field("realm")), quoted_string(field("nonce")));
    return fields.contains("opaque") ? text + ", opaque=" + quoted_string(field("opaque")) : text;
  }
};

std::vector<Challenge> challenges_in(GstRTSPMessage* response, bool& basic) {
  std::vector<Challenge> challenges;
  GstRTSPAuthCredential** all =
      gst_rtsp_message_parse_auth_credentials(response, GST_RTSP_HDR_WWW_AUTHENTICATE);
  for (GstRTSPAuthCredential** one = all; one != nullptr && *one != nullptr; ++one) {
    basic = basic || (*one)->scheme == GST_RTSP_AUTH_BASIC;
    if ((*one)->scheme != GST_RTSP_AUTH_DIGEST) continue;
    Challenge& challenge = challenges.emplace_back();
    for (GstRTSPAuthParam** field = (*one)->params; field != nullptr && *field != nullptr; ++field)
      challenge.fields[lower((*field)->name)] = (*field)->value != nullptr ? (*field)->value : "";
  }
  gst_rtsp_auth_credentials_free(all);
  return challenges;
}

class Login {
 public:
  Login(GstElement* source, std::string user, std::string password)
      : source_(source), user_(std::move(user)), password_(std::move(password)) {}

  void before_send(GstRTSPMessage* request) {
    const std::string method = gst_rtsp_method_as_text(request->type_data.request.method);
    const std::string uri = request->type_data.request.uri;
    // A request that is sent again answers a challenge. Without the password, rtspsrc gives up if that fails.
    const std::string line = method + " " + uri;
    const bool repeated = std::exchange(last_request_, line) == line;
    g_object_set(source_, "user-pw", repeated ? nullptr : password_.c_str(), nullptr);
    if (!challenge_) return;
    gst_rtsp_message_remove_header(request, GST_RTSP_HDR_AUTHORIZATION, -1);
    gst_rtsp_message_add_header(request, GST_RTSP_HDR_AUTHORIZATION, authorization(method, uri).c_str());
  }

  /// Chooses among the challenges, and leaves rtspsrc only that one: it would take the last, whatever it is.
  void after_send(GstRTSPMessage* response) {
    if (response->type != GST_RTSP_MESSAGE_RESPONSE ||
        response->type_data.response.code != GST_RTSP_STS_UNAUTHORIZED)
      return;
    bool basic = false;
    const std::vector<Challenge> offered = challenges_in(response, basic);
    if (offered.empty()) return;
    const Challenge* chosen = nullptr;
    for (const Challenge& challenge : offered) {
      if (challenge.suits_rtspsrc() || (chosen == nullptr && challenge.hash())) chosen = &challenge;
    }
    gst_rtsp_message_remove_header(response, GST_RTSP_HDR_WWW_AUTHENTICATE, -1);
    challenge_.reset();
    uses_ = 0;
    if (chosen == nullptr && !basic) {
      post_error(source_, fmt::format("It asks for a digest login with {}. Set it to MD5 or SHA-256.",
                                      offered.front().field("algorithm")));
      return;
    }
    std::string left = "Basic realm=\"\"";
    if (chosen != nullptr && chosen->suits_rtspsrc()) {
      left = "Digest " + chosen->echo();
    } else if (chosen != nullptr) {
      challenge_ = *chosen;
      left = "Digest algorithm=other";  // rtspsrc sends again, and without a nonce adds no header of its own
    }
    gst_rtsp_message_add_header(response, GST_RTSP_HDR_WWW_AUTHENTICATE, left.c_str());
  }

 private:
  std::string authorization(const std::string& method, const std::string& uri) {
    const Challenge& challenge = *challenge_;
    const auto hash = [&](const std::string& text) {
      return take_string(g_compute_checksum_for_string(*challenge.hash(), text.c_str(), -1));
    };
    const std::string own_nonce = take_string(g_uuid_string_random());
    std::string nonces = challenge.field("nonce");
    std::string secret = hash(fmt::format("{}:{}:{}", user_, challenge.field("realm"), password_));
    if (challenge.algorithm().ends_with("-sess")) secret = hash(secret + ":" + nonces + ":" + own_nonce);
    std::string header = fmt::format("Digest username={}, {}, uri={}", quoted_string(user_), challenge.echo(),
                                     quoted_string(uri));
    if (challenge.fields.contains("algorithm")) header += ", algorithm=" + challenge.field("algorithm");
    if (challenge.fields.contains("qop")) {
      nonces += fmt::format(":{:08x}:{}:auth", ++uses_, own_nonce);
      header += fmt::format(", qop=auth, nc={:08x}, cnonce={}", uses_, quoted_string(own_nonce));
    }
    return header +
           ", response=" + quoted_string(hash(secret + ":" + nonces + ":" + hash(method + ":" + uri)));
  }

  GstElement* source_;
  std::string user_;
  std::string password_;
  std::string last_request_;
  std::optional<Challenge> challenge_;  ///< unset if rtspsrc answers by itself
  unsigned uses_ = 0;                   ///< of the challenge's nonce
};

/// An extension is not told which rtspsrc it serves, but sees each answer on the thread that sent the
/// request.
thread_local std::weak_ptr<Login> awaiting_answer;

void initialise_extension(gpointer memory, gpointer /*data*/) {
  auto* extension = static_cast<GstRTSPExtensionInterface*>(memory);
  extension->before_send = [](GstRTSPExtension* /*self*/, GstRTSPMessage* /*request*/) {
    awaiting_answer.reset();
    return GST_RTSP_OK;
  };
  extension->after_send = [](GstRTSPExtension* /*self*/, GstRTSPMessage* /*request*/,
                             GstRTSPMessage* response) noexcept {
    note_base_address(response);
    if (const std::shared_ptr<Login> login = awaiting_answer.lock()) login->after_send(response);
    return GST_RTSP_OK;
  };
}

}  // namespace

// It is not part of the plugin's entry in the registry, or every program that uses rtspsrc would load Sluice.
void register_rtsp_login() {
  static std::once_flag once;
  std::call_once(once, [] {
    const auto describe = [](gpointer memory, gpointer /*data*/) {
      gst_element_class_set_static_metadata(static_cast<GstElementClass*>(memory), "Sluice RTSP login",
                                            "Network/Extension/Protocol", "Answers digest challenges",
                                            "The Sluice project");
    };
    const GType type =
        g_type_register_static_simple(GST_TYPE_ELEMENT, "GstSluiceRtspLogin", sizeof(GstElementClass),
                                      describe, sizeof(GstElement), nullptr, GTypeFlags{});
    const GInterfaceInfo interface { initialise_extension, nullptr, nullptr };
    g_type_add_interface_static(type, GST_TYPE_RTSP_EXTENSION, &interface);
    gst_element_register(nullptr, "sluicertsplogin", GST_RANK_MARGINAL, type);
  });
}

void attach_rtsp_login(GstElement* rtspsrc, const std::string& user, const std::string& password) {
  g_object_set(rtspsrc, "user-id", user.c_str(), "user-pw", password.c_str(), nullptr);
  const auto login = std::make_shared<Login>(rtspsrc, user, password);
  connect_signal(rtspsrc, "before-send", [login](GstRTSPMessage* request) {
    login->before_send(request);
    awaiting_answer = login;
    return gboolean{TRUE};
  });
}

}  // namespace sluice::gst
