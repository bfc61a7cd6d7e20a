#include "elements/plugin/plugin.hpp"
#include "pipelines/library/session.hpp"

namespace sluice::v1 {

using library::SampleClock;
using library::Session;
using library::with_threads;

struct Pipeline::State : Session {
  using Session::Session;
};

Pipeline::Pipeline(const std::string& launch)
    : state_(with_threads([&] { return std::make_shared<State>(launch); })) {}

Pipeline::~Pipeline() {
  stop();
  // Its threads, which a forked child lacks, would have to end first.
  if (library::is_forked()) std::ignore = new (std::nothrow) std::shared_ptr<State>(state_);
}

void Pipeline::set(const std::string& element, const std::string& property, const std::string& value) {
  with_threads([&] { state_->set(element, property, value); }, sluice::Cause::bad_setting);
}

void Pipeline::on_results(std::function<void(const Results&)> callback) {
  with_threads([&] { state_->set_callback(&Session::on_results, std::move(callback)); });
}

void Pipeline::on_message(std::function<void(const Message&)> callback) {
  with_threads([&] { state_->set_callback(&Session::on_message, std::move(callback)); });
}

void Pipeline::add_stage(const std::string& after, std::function<Results(const Results&)> stage) {
  with_threads([&] { state_->add_stage(after, std::move(stage)); }, sluice::Cause::bad_setting);
}

void Pipeline::keep_frames() {
  with_threads([&] { state_->keep_frames(); });
}

std::optional<double> Pipeline::duration() const {
  return with_threads([&] { return state_->duration(); });
}

std::optional<double> Pipeline::position() const {
  return with_threads([&] { return state_->position(); });
}

void Pipeline::start() {
  with_threads([&] { state_->start(); });
}

void Pipeline::push(const Frame& frame, double seconds, const std::string& input) {
  with_threads([&] {
    state_->push(input, [&](SampleClock& /*clock*/) { return library::wrap_frame(frame, seconds); });
  });
}

void Pipeline::push(const Tensor& samples, int rate, const std::string& input) {
  with_threads([&] {
    state_->push(input, [&](SampleClock& clock) { return library::copy_samples(samples, rate, clock); });
  });
}

void Pipeline::end() {
  with_threads([&] { state_->end(); });
}

void Pipeline::finish() {
  with_threads([&] { state_->finish(); });
}

std::optional<Results> Pipeline::next() {
  return with_threads([&] { return state_->take(true); });
}

std::optional<Results> Pipeline::poll() {
  return with_threads([&] { return state_->take(false); });
}

void Pipeline::wait() {
  with_threads([&] { state_->wait(); });
}

void Pipeline::stop() noexcept {
  if (!library::is_forked()) state_->stop();
}

void register_elements() {
  static std::once_flag once;
  with_threads([] {
    std::call_once(once, [] {
      g_autoptr(GError) error = nullptr;
      if (gst_init_check(nullptr, nullptr, &error) == FALSE) fail("{}", error->message);
      require(sluice_register_elements(nullptr) != FALSE, "cannot register Sluice's elements");
    });
  });
}

std::vector<Results> results_of(_GstBuffer* buffer) {
  if (!GST_IS_BUFFER(buffer)) throw Error("results_of was not given a GstBuffer");
  std::vector<Results> all;
  for (library::Report& report : library::reports_on(buffer))
    all.push_back(library::to_public(std::move(report)));
  return all;
}

void replace_results(_GstBuffer* buffer, const Results& results) {
  if (!GST_IS_BUFFER(buffer) || gst_buffer_is_writable(buffer) == FALSE)
    throw Error("replace_results was not given a writable GstBuffer");
  library::translate_exceptions(
      [&] { library::replace_results(buffer, Access::open<library::Report>(results).results); });
}

}  // namespace sluice::v1
