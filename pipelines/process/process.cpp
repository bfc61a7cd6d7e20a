#include "pipelines/process/process.hpp"

#include <csignal>
#include <semaphore>

#include "core/base/cores.hpp"
#include "core/base/file.hpp"
#include "elements/pictures/picture_file.hpp"
#include "elements/pictures/picture_syntax.hpp"
#include "pipelines/process/pictures.hpp"
#include "pipelines/process/report.hpp"
#include "pipelines/process/streams.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> interrupted = false;

/// A second signal ends the process at once, which leaves nothing worse than partial files in the hidden
/// folder.
void stop_on_signals() {
  struct sigaction action {};
  action.sa_handler = [](int /*number*/) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

void check_formats(const std::set<std::string>& formats, const Chain& chain) {
  for (const char* format : {"coco", "yolo"})
    require(chain.detects_objects() || !formats.contains(format),
            "the format {} needs a detector among the models", format);
  for (const char* format : {"srt", "vtt"})
    require(chain.detects_sounds() || !formats.contains(format),
            "the format {} needs a model that finds sounds or transcribes speech", format);
}

/// The picture, if the input is a single one. A file's contents count for more than its name.
std::optional<Image> still_picture(const Input& input) {
  const std::optional<Medium> named = medium_of(input.file_name());
  const std::optional<std::string> type =
      input.is_uri ? std::nullopt : picture_type(InputFile(input.address).read(32));
  if (!type) return named == Medium::picture ? std::optional(first_frame(input)) : std::nullopt;
  const bool moves = *type == "image/gif" ? animation_frames(read_file(input.address, kMostPictureBytes)) > 1
                                          : *type == "image/jpeg" && named == Medium::video;
  return moves ? std::nullopt : std::optional(read_picture(input.address).upright());
}

Json process_picture(const Assignment& assignment, const Image& image, PictureLine& line) {
  const Input& input = assignment.input;
  require(assignment.chain.has_video(), Cause::bad_input, "{} is a picture, and the models are for sound",
          input.shown());
  const auto [results, width, height, drawn] = line.analyse(image);
  const Record record{input.file_name(), 0, 0.0, std::chrono::system_clock::now(), width, height};
  if (assignment.formats.contains("jsonl"))
    assignment.outputs.write(input.name + ".jsonl", to_json_line(record, results));
  if (drawn) {
    const std::string ending = fs::path(input.file_name()).extension();
    const bool jpeg = equal_ignoring_case(ending, ".jpg") || equal_ignoring_case(ending, ".jpeg");
    assignment.outputs.write(input.name + (jpeg ? ending : ".png"),
                             encode_picture(*drawn, jpeg ? "image/jpeg" : "image/png"));
  }
  Writers writers(input, true, assignment.chain, assignment.formats, assignment.outputs);
  writers.add(record, results);
  ++assignment.work.frames;
  return writers.finish();
}

/// One run of the command.
class Batch {
 public:
  explicit Batch(const Arguments& arguments)
      : arguments_(arguments),
        chain_(arguments.analysis),
        share_(arguments.shards > 1 ? fmt::format("-{}-of-{}", arguments.shard, arguments.shards) : ""),
        settings_(chain_.digest() + " " +
                  joined(std::vector(arguments.formats.begin(), arguments.formats.end()), ",")),
        streams_(arguments.jobs > 0 ? arguments.jobs
                                    : std::clamp<unsigned>(available_cores() / 2, 2, kMostStreams)) {
    check_formats(arguments.formats, chain_);
    for (const std::string& warning : chain_.warnings()) console_->say("warning: " + warning);
  }

  void run() {
    find_inputs();
    OutputFolder folder(arguments_.output, share_, arguments_.overwrite);
    folder.protect(inputs_);
    name_outputs(inputs_,
                 [&](const std::string& name, const Input& input) { return folder.owner_of(name, input); });
    std::vector<const Input*> own;
    std::vector<size_t> due;
    for (size_t index = arguments_.shard; index < inputs_.size(); index += arguments_.shards) {
      own.push_back(&inputs_[index]);
      if (folder.is_done(inputs_[index], settings_)) continue;
      due.push_back(own.size() - 1);
      console_->expect(inputs_[index].bytes);
    }

    stop_on_signals();
    const auto start = std::chrono::steady_clock::now();
    std::atomic<size_t> tried = 0;
    on_lines(
        due.size(), arguments_.jobs > 0 ? arguments_.jobs : chain_.pictures_at_once(),
        [&] { return PictureLine(chain_, arguments_.formats.contains("media"), *console_); },
        [&](size_t index, PictureLine& line) {
          const Input*& input = own[due[index]];
          if (!process_one(*input, folder, line)) input = nullptr;
          if (input != nullptr || !interrupted) ++tried;
          return !interrupted;
        });
    console_.reset();
    require(tried == due.size(),
            "interrupted with {} of {} files still to do: the same command goes on with them",
            due.size() - tried, own.size());
    const size_t earlier = own.size() - due.size();
    std::erase(own, nullptr);
    std::ranges::sort(failures_);
    conclude(write_report(folder, share_, own, failures_, chain_, arguments_.formats), earlier,
             std::chrono::steady_clock::now() - start);
  }

 private:
  static constexpr unsigned kMostStreams = 16;

  void note_failure(const std::string& text) {
    console_->say(text);
    const std::scoped_lock lock(mutex_);
    failures_.push_back(text);
  }

  void find_inputs() {
    Search search{[&](Medium medium) {
                    return medium == Medium::video ||
                           (medium == Medium::audio ? chain_.has_audio() : chain_.has_video());
                  },
                  arguments_.output, [&](const std::string& text) { note_failure(text); }};
    for (const std::string& given : arguments_.inputs) {
      std::error_code ignored;
      require(!arguments_.formats.contains("media") || !fs::equivalent(given, arguments_.output, ignored),
              "{} is an input, and its files would be overwritten: choose another output folder", given);
      search.add(given);
    }
    search.settle();
    inputs_ = std::move(search.inputs);
    if (search.passed_over > 0)
      console_->say(fmt::format("passing over {} file(s) whose names are not those of media for these models",
                                search.passed_over));
    require(!inputs_.empty(), "there is nothing to process");
    const auto is_picture = [](const Input& input) { return medium_of(input.address) == Medium::picture; };
    if ((arguments_.analysis.track || !arguments_.analysis.zones.empty()) &&
        std::ranges::any_of(inputs_, is_picture))
      console_->say("warning: each picture stands alone, so only videos get tracks and counts");
  }

  /// False if it failed. What would fail every other input too is thrown.
  bool process_one(const Input& input, const OutputFolder& folder, PictureLine& line) {
    Console::Work work(*console_, input.bytes);
    try {
      Outputs outputs(folder, input.name);
      const Assignment assignment{input, chain_, arguments_.formats, outputs, *console_, work, interrupted};
      const std::optional<Image> image = still_picture(input);
      outputs.commit(input, settings_,
                     image ? process_picture(assignment, *image, line) : process_in_turn(assignment));
      return true;
    } catch (const std::exception& error) {
      const Cause cause = gst::cause_of(error);
      if (cause == Cause::no_space || cause == Cause::bad_model || cause == Cause::device_absent) throw;
      const std::string_view text = error.what();
      if (!interrupted)
        note_failure(text.find(input.shown()) != std::string::npos
                         ? std::string(text)
                         : fmt::format("{}: {}", input.shown(), text));
      return false;
    }
  }

  /// A video's decoder and encoder take much memory, and threads of their own.
  Json process_in_turn(const Assignment& assignment) {
    streams_.acquire();
    const std::shared_ptr<void> turn(nullptr, [&](void* /*nothing*/) { streams_.release(); });
    require(!interrupted, "interrupted");
    return process_stream(assignment);
  }

  void conclude(const Json& totals, size_t earlier, std::chrono::duration<double> took) const {
    const size_t files = totals.at("files");
    if (files > 0) {
      fmt::print("{} file{} in {:.1f} s{}{}Results are in {}\n", files, files == 1 ? "" : "s", took.count(),
                 earlier > 0 ? fmt::format(", of which {} had been done before", earlier) : "",
                 chain_.only_transforms() ? ".\n" : ":\n" + totals_text(totals), arguments_.output);
    }
    std::fflush(stdout);
    require(failures_.empty(), "{} of {} files failed", failures_.size(), files + failures_.size());
  }

  const Arguments& arguments_;
  Chain chain_;
  std::string share_;
  std::string settings_;
  std::counting_semaphore<> streams_;
  std::vector<Input> inputs_;
  std::mutex mutex_;
  std::vector<std::string> failures_;
  std::unique_ptr<Console> console_ = std::make_unique<Console>();
};

}  // namespace

void process(Arguments arguments) {
  const Analysis& analysis = arguments.analysis;
  require(arguments.formats.contains("media") || (analysis.blur + analysis.keep + analysis.draw).empty(),
          "--blur, --keep and --draw need the format media");
  arguments.analysis.track |= arguments.formats.contains("mot");
  Batch(arguments).run();
}

}  // namespace sluice::process
