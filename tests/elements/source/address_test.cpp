#include "elements/source/address.hpp"

#include <gmock/gmock.h>
#include <gst/gst.h>

#include <filesystem>
#include <random>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/login.hpp"

namespace sluice::gst {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Address, ShowsOnlyWhatCannotBeASecret) {
  for (const auto& [given, shown] : std::initializer_list<std::pair<const char*, const char*>>{
           {"rtsp://admin:Tree9@10.0.0.2:554/Streaming/Channels/101",
            "rtsp://10.0.0.2:554/Streaming/Channels/101"},
           {"rtsp://cam/h264Preview_01_main", "rtsp://cam/h264Preview_01_main"},
           {"rtsp://cam/cam/realmonitor?channel=1&token=Tree9", "rtsp://cam/cam/realmonitor"},
           {"rtsp://cam?token=Tree9", "rtsp://cam"},
           {"rtsp://cam/user=a_password=Tree9_channel=1_stream=0.sdp", "rtsp://cam/***"},
           {"rtsp://cam:554/user=a&password=Tr@e/e9&channel=1", "rtsp://***"},
           {"rtsp://10.0.0.2:554/user=a&password=Tr@e/e9&channel=1", "rtsp://10.0.0.2:554/***"},
           {"rtsp://cam/live/admin/video", "rtsp://cam/live/***"},
           {"rtsp://cam/stream/1234", "rtsp://cam/stream/***"},
           {"rtsps://nvr:7441/Xq3vB8kL?enableSrtp", "rtsps://nvr:7441/***"},
           {"rtmp://host/live/key-of-the-stream", "rtmp://host/live/***"},
           {"RTSP://Tree9@[::1]:8554/", "rtsp://[::1]:8554/"},
           {"rtsp:/admin:Tree9@cam/main", "***"},
           {"admin:Tree9@cam/main", "***"},
           {" rtsp://admin:Tree9@cam/main", "***"},
           {"mqtt://edge:Tree9@broker/site/door", "mqtt://broker/site/door"},
           {"clips/a@2x.mp4", "clips/a@2x.mp4"},
           {"clip 12:30.mp4", "clip 12:30.mp4"},
           {"file:///clips/a@2x.mp4", "file:///clips/a@2x.mp4"},
       })
    EXPECT_EQ(shown_form(given), shown) << given;
}

TEST(Address, AnyPasswordArrivesWholeOrIsRefusedAndNeverShows) {
  gst_init(nullptr, nullptr);
  constexpr std::string_view kLetters = "@/:#?%&= [.xQ";
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string password = "Z";
    for (size_t count = random() % 8; count > 0; --count) password += kLetters[random() % kLetters.size()];
    for (const std::string host : {"10.0.0.2", "[::1]:554", "cam.example"}) {
      const std::string given = fmt::format("rtsp://admin:{}@{}/main", password, host);
      EXPECT_THAT(shown_form(given), Not(HasSubstr("Z"))) << given;
      try {
        const Address address(given);
        EXPECT_EQ(address.user, "admin") << given;
        EXPECT_EQ(address.password, password) << given;
        EXPECT_EQ(address.uri, "rtsp://" + host + "/main") << given;
      } catch (const Error& error) {
        EXPECT_EQ(host, "cam.example") << given;  // beside a number no other reading makes sense
        EXPECT_THAT(error.what(), HasSubstr("%2F"));
      }
    }
  }
}

TEST(Address, TakesSecretsOutOfOtherElementsErrors) {
  gst_init(nullptr, nullptr);
  const Address address("http://admin:Tree9@cam/video/Oak7?key=Elm5");
  EXPECT_EQ(address.without_secrets(
                "URL: http://cam/video/Oak7?key=Elm5, Redirect to: http://b:c@other/Ash3 Tree9"),
            "URL: http://cam/video/*** Redirect to: http://other/*** ***");
}

TEST(Login, ASecretFileMayHave65536Bytes) {
  const std::string path = testing::TempDir() + take_string(g_uuid_string_random());
  write_file(path, std::string(65536, 'x'));
  EXPECT_EQ(read_password(path), std::string(65536, 'x'));
  write_file(path, std::string(65537, 'x'));
  EXPECT_THROW(read_password(path), Error);
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace sluice::gst
