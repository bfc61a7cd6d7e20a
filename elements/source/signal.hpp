#pragma once

#include "elements/base/messages.hpp"

namespace sluice::gst {

/// `handler` must take all of the signal's arguments but the element, and give its C type of answer. If it
/// throws, the element posts the error and the answer is zero.
template <class Result, class... Arguments>
void connect_signal(GstElement* element, const char* signal, std::function<Result(Arguments...)> handler) {
  static_assert(!std::is_same_v<Result, bool>, "a signal takes a gboolean");
  using Handler = decltype(handler);
  const auto call = +[](GstElement* emitter, Arguments... arguments, Handler* kept) -> Result {
    if constexpr (std::is_void_v<Result>) {
      guarded(emitter, [&] { (*kept)(arguments...); });
    } else {
      Result answer{};
      guarded(emitter, [&] { answer = (*kept)(arguments...); });
      return answer;
    }
  };
  const auto forget = [](gpointer kept, GClosure* /*closure*/) { delete static_cast<Handler*>(kept); };
  g_signal_connect_data(element, signal, G_CALLBACK(call), new Handler(std::move(handler)), forget,
                        GConnectFlags{});
}

template <class Lambda>
void connect_signal(GstElement* element, const char* signal, Lambda handler) {
  connect_signal(element, signal, std::function(std::move(handler)));
}

}  // namespace sluice::gst
