#include "elements/source/live/session.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "elements/base/login.hpp"
#include "elements/source/live/receivers.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

constexpr std::chrono::milliseconds kFirstBackoff{100};
/// Seconds between refused logins; the last is repeated. Cameras lock an account after about five failures,
/// usually for half an hour.
constexpr std::array kLoginPauses{10, 60, 600, 1800};
/// The longest that data may come without a frame: more than any camera leaves between key frames.
constexpr double kLongestWithoutFrame = 60;
/// After this many in a row, the video is asked for without the sound.
constexpr int kMostSpoiltConnections = 2;

std::chrono::nanoseconds span(double seconds) { return std::chrono::nanoseconds(nanoseconds(seconds)); }

std::unique_ptr<Receiver> receive(const Access& access, const SourceSettings& settings, bool udp,
                                  const Listener& listener) {
  if (access.address.is_rtsp()) return receive_rtsp(access, settings, udp, listener);
  if (access.address.is_http()) return receive_http(access, settings, listener);
  return receive_other(access, settings, listener);
}

}  // namespace

std::shared_ptr<Session> Session::join(const void* pipeline, Track& track) {
  using Key = std::tuple<const void*, std::string, std::string, std::string, bool>;
  static std::mutex mutex;
  // A session has room for one track of each kind, so a camera may have several.
  static std::multimap<Key, std::weak_ptr<Session>> sessions;
  const SourceSettings& settings = track.settings();
  const Key key{pipeline, settings.uri, settings.password_file, settings.ca_file, settings.tls_verify};
  const std::scoped_lock lock(mutex);
  std::erase_if(sessions, [](const auto& entry) { return entry.second.expired(); });
  for (auto [entry, end] = sessions.equal_range(key); entry != end; ++entry) {
    if (std::shared_ptr<Session> session = entry->second.lock(); session && session->add(track))
      return session;
  }
  auto session = std::make_shared<Session>();
  session->add(track);
  sessions.emplace(key, session);
  return session;
}

Session::Session() : thread_([this] { run(); }) {}

Session::~Session() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  thread_.join();
}

bool Session::add(Track& track) {
  const Lock lock(mutex_);
  Member& member = members_[track.media()];
  if (member.track != nullptr) return false;
  member = {};
  member.track = &track;
  changed_.notify_all();
  return true;
}

void Session::leave(const Track& track) {
  const Lock lock(mutex_);
  members_[track.media()] = {};
  changed_.notify_all();
}

void Session::start() {
  const Lock lock(mutex_);
  started_ = true;
  changed_.notify_all();
}

void Session::wake() {
  const Lock lock(mutex_);
  changed_.notify_all();
}

bool Session::hears(Media media) const {
  return steady_now() - last_heard(media, media == Media::video) < nanoseconds(1);
}

Nanoseconds Session::last_heard(Media media, bool leads) const {
  return std::max(heard_[media].load(), leads ? heard_container_.load() : 0);
}

Session::Member* Session::leader() {
  for (const Media media : kAllMedia) {
    if (members_[media].track != nullptr && !members_[media].dropped) return &members_[media];
  }
  return nullptr;
}

void Session::run() {
  unsigned retries = 0;
  size_t refusals = 0;
  Lock lock(mutex_);
  while (true) {
    members_.video.dropped = members_.audio.dropped = false;
    changed_.wait(lock, [&] { return stopping_ || (started_ && leader() != nullptr); });
    if (stopping_) return;
    const SourceSettings settings = leader()->track->settings();
    std::optional<Failure> failure = attempt(lock, settings, false);
    if (failure && failure->kind == Failure::Kind::transport_refused && access_->address.scheme == "rtsp")
      failure = attempt(lock, settings, true);

    // Without a secret there is no account to lock.
    const bool refused =
        failure && failure->kind == Failure::Kind::login_refused && access_->address.has_secrets();
    const int pause = kLoginPauses.at(std::min(refusals, kLoginPauses.size() - 1));
    if (refused) {
      failure->reason += fmt::format(
          " Check the user and password. So that the camera does not lock the account, the next try is in "
          "{} s, and later ones up to 30 minutes apart.",
          pause);
    }
    spoilt_by_sound_ = failure && sound_may_be_at_fault() ? spoilt_by_sound_ + 1 : 0;
    for (const Media media : kAllMedia) {
      const Member& member = members_[media];
      if (member.track == nullptr) continue;
      // Not at the first frame: a stream that fails after each would be asked for too often.
      if (member.asked_for && member.track->progress() > member.first_progress + 1) {
        retries = 0;
        refusals = 0;
      }
      member.track->end_connection(failure);
    }
    if (!failure) continue;
    GST_CAT_DEBUG(source_category(), "%s: will reconnect: %s", shown_form(settings.uri).c_str(),
                  failure->reason.c_str());
    if (refused) {
      ++refusals;
      wait_after_refusal(lock, settings, nanoseconds(pause));
    } else {
      const Backoff::Duration wait = Backoff{kFirstBackoff, span(settings.max_backoff)}.after(retries++);
      // At random within a fifth, so that cameras that failed together do not all return together.
      changed_.wait_for(lock, wait * g_random_int_range(80, 101) / 100, [&] { return stopping_; });
    }
    for (const Media media : kAllMedia) {
      if (members_[media].track != nullptr) members_[media].track->count_reconnect();
    }
  }
}

/// Whether the last connection brought video, and sound of which nothing was decoded.
bool Session::sound_may_be_at_fault() const {
  const Member& sound = members_.audio;
  // A camera may also refuse its sound, and with that the whole connection.
  if (!sound.asked_for) return tap_ == Tap::offered || (tap_ == Tap::wanted && heard_.audio > connected_);
  return members_.video.asked_for && sound.asked_for && !sound.dropped &&
         sound.track->progress() == sound.first_progress && heard_.audio > connected_ &&
         heard_.video > connected_;
}

/// A new password in the file is tried at once.
void Session::wait_after_refusal(Lock& lock, const SourceSettings& settings, Nanoseconds pause) {
  const Nanoseconds end = steady_now() + pause;
  while (steady_now() < end && !changed_.wait_for(lock, span(1), [&] { return stopping_; })) {
    try {
      if (!settings.password_file.empty() && Access(settings).address.password != access_->address.password)
        return;
    } catch (const Error&) {
      continue;  // the file is being replaced
    }
  }
}

std::optional<Failure> Session::attempt(Lock& lock, const SourceSettings& settings, bool udp) {
  failure_.reset();
  connected_ = steady_now();
  for (const Media media : kAllMedia) {
    Member& member = members_[media];
    if (member.track == nullptr) continue;
    member.asked_for = true;
    member.dropped = member.silent = false;
    member.failure.reset();
    member.first_progress = member.progress = member.track->progress();
    member.progress_time = connected_;
  }
  tap_ = members_.video.asked_for && members_.video.track->takes_sound() ? Tap::wanted : Tap::unwanted;
  Listener callbacks = listener();
  if (spoilt_by_sound_ >= kMostSpoiltConnections && callbacks.wanted.audio && members_.video.asked_for) {
    callbacks.wanted.audio = false;
    members_.audio.failure = Failure{"Connections fail when they carry its sound."};
  }
  lock.unlock();
  std::unique_ptr<Receiver> receiver;
  try {
    access_ = Access(settings);
    receiver = receive(*access_, settings, udp, callbacks);
  } catch (const std::exception& error) {
    callbacks.failed({error.what()});
  }
  lock.lock();
  std::optional<Failure> failure = watch(lock);
  lock.unlock();
  receiver.reset();
  lock.lock();
  if (failure && access_) failure->reason = access_->address.without_secrets(failure->reason);
  return failure;
}

Listener Session::listener() {
  return {
      .wanted = {members_.video.asked_for, members_.audio.asked_for || tap_ != Tap::unwanted},
      .packet =
          [this](Media media, Packet packet) {
            heard_[media] = steady_now();
            const Lock lock(mutex_);
            if (media == Media::audio && tap_ != Tap::unwanted && members_.video.asked_for) {
              tap_ = Tap::flowing;
              members_.video.track->receive(
                  {BufferPtr(gst_buffer_copy(packet.data.get())), CapsPtr(gst_caps_ref(packet.caps.get()))},
                  media);
            }
            Member& member = members_[media];
            if (member.asked_for && !member.dropped) member.track->receive(std::move(packet), media);
            if (std::exchange(member.silent, false)) member.progress_time = steady_now();
          },
      .heard =
          [this](std::optional<Media> media) { (media ? heard_[*media] : heard_container_) = steady_now(); },
      .offered =
          [this](Media media) {
            const Lock lock(mutex_);
            if (media == Media::audio && tap_ == Tap::wanted) tap_ = Tap::offered;
          },
      .missing =
          [this](Media media) {
            const Lock lock(mutex_);
            members_[media].failure = Failure{fmt::format("It has no {} that can be read.", name_of(media))};
            changed_.notify_all();
          },
      .failed =
          [this](Failure failure) {
            const Lock lock(mutex_);
            if (!failure_) failure_ = std::move(failure);
            changed_.notify_all();
          }};
}

std::optional<Failure> Session::watch(Lock& lock) {
  while (!stopping_ && leader() != nullptr) {
    Nanoseconds next_check = steady_now() + nanoseconds(kLongestWithoutFrame);
    for (const Media media : kAllMedia) {
      Member& member = members_[media];
      if (member.track == nullptr || member.dropped) continue;
      if (!member.asked_for) return std::nullopt;  // it joined late
      if (tap_ == Tap::unwanted && member.track->takes_sound()) return std::nullopt;
      if (std::optional<std::string> error = member.track->take_failure()) {
        if (&member == leader()) return Failure{*error};
        member.failure = Failure{*error};
      }
      if (member.failure) {
        member.dropped = true;
        if (leader() == nullptr) return member.failure;
        member.track->end_connection(member.failure);
      } else if (std::optional<Failure> silence = check(member, next_check)) {
        if (&member == leader()) return failure_ ? failure_ : silence;
        if (!std::exchange(member.silent, true)) member.track->end_connection(silence);
      }
    }
    if (failure_) return failure_;
    changed_.wait_for(lock, std::chrono::nanoseconds(next_check - steady_now()));
  }
  return std::nullopt;
}

/// Whether a track has been without data, or without frames, for too long.
std::optional<Failure> Session::check(Member& member, Nanoseconds& next_check) {
  const SourceSettings& settings = member.track->settings();
  const Media media = member.track->media();
  const Nanoseconds now = steady_now();
  if (const uint64_t progress = member.track->progress();
      std::exchange(member.progress, progress) != progress)
    member.progress_time = now;
  const double between_frames = settings.max_rate > 0 ? 1 / settings.max_rate : 0;
  const double timeout = std::max(settings.timeout, kLongestWithoutFrame);
  const Nanoseconds silent_at = std::max(connected_, last_heard(media, &member == leader())) +
                                nanoseconds(settings.timeout + between_frames);
  // It looks again even after giving up, since sound may return.
  next_check = std::min(next_check, silent_at > now ? silent_at : now + nanoseconds(settings.timeout));
  if (now >= silent_at) return Failure{fmt::format("Nothing came for {} s.", settings.timeout)};
  if (now >= member.progress_time + nanoseconds(timeout + between_frames))
    return Failure{
        fmt::format("Data came for {} s, but no key frame or nothing that can be decoded.", timeout)};
  return std::nullopt;
}

}  // namespace sluice::gst
