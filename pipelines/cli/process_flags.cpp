#include "pipelines/cli/process_flags.hpp"

#include "core/base/error.hpp"
#include "pipelines/process/process.hpp"
#include "pipelines/run/run.hpp"

namespace sluice::cli {
namespace {

struct PropertyFlag {
  const char* name;
  const char* form;
  const char* help;
};

/// Short for --set NAME=VALUE.
constexpr std::array kOfOneModel{
    PropertyFlag{"threshold", "NUMBER", "The least confidence to keep"},
    PropertyFlag{"classes", "CLASSES", "Labels or class numbers to keep, separated by commas"},
    PropertyFlag{"description", "FILE.toml", "The model's description, if it is not found unasked"},
    PropertyFlag{"labels-file", "FILE", "Class names to replace the model's own"},
    PropertyFlag{"input-size", "WIDTHxHEIGHT", "The size at which the model runs, if its graph allows"},
    PropertyFlag{"tiles", "COLUMNSxROWS", "Also run on overlapping tiles, to find small objects; or auto"},
    PropertyFlag{"gallery", "FOLDER", "NAME/*.jpg, to say who each object is by its embedding"},
    PropertyFlag{"language", "CODE",
                 "The language that is spoken, such as en or de; the default is to detect it"},
};
constexpr std::array kOfAllModels{
    PropertyFlag{"device", "DEVICE", "A name from `sluice devices`, auto, or a list in order of preference"},
    PropertyFlag{"precision", "PRECISION",
                 "One of f32, bf16, f16 and int8; the default computes what the file says"},
};

void add_property_flags(CLI::App* command) {
  const auto add = [&](const PropertyFlag& flag) {
    return command->add_option(std::string("--") + flag.name)->description(flag.help)->type_name(flag.form);
  };
  for (const PropertyFlag& flag : kOfOneModel) add(flag)->take_all();
  add({"set", "PROPERTY=VALUE", "Any other property of the model's element"})
      ->take_all()
      ->check([](const std::string& setting) {
        return setting.find('=') != std::string::npos ? "" : "it takes PROPERTY=VALUE";
      });
  for (const PropertyFlag& flag : kOfAllModels) add(flag);
}

/// A setting is of the model before it, or of the first if there is none yet.
[[maybe_unused]] std::vector<process::ModelChoice> models_of(const CLI::App* command,
                                                             const CLI::Option* model_flag) {
  std::vector<process::ModelChoice> models;
  for (const std::string& model : model_flag->results()) models.push_back({model});
  std::map<const CLI::Option*, size_t> seen;
  for (const CLI::Option* flag : command->parse_order()) {
    const size_t count = seen[flag]++;
    const std::string& name = flag->get_single_name();
    auto& settings = models[std::max<size_t>(seen[model_flag], 1) - 1].settings;
    const auto is_among = [&](const auto& flags) {
      return std::ranges::any_of(flags, [&](const PropertyFlag& own) { return name == own.name; });
    };
    if (is_among(kOfOneModel)) settings[name] = flag->results().at(count);
    if (is_among(kOfAllModels)) {
      for (process::ModelChoice& model : models) model.settings.emplace(name, flag->results().at(count));
    }
    if (name == "set") {
      const std::string& setting = flag->results().at(count);
      settings[setting.substr(0, setting.find('='))] = setting.substr(setting.find('=') + 1);
    }
  }
  return models;
}

void add_process(CLI::App& app) {
  const auto arguments = std::make_shared<process::Arguments>();
  process::Analysis& analysis = arguments->analysis;
  CLI::App* command =
      app.add_subcommand("process", "Run models on videos, pictures and recordings, and write the results");
  command->add_option("INPUT", arguments->inputs, "Files, folders or URIs")->required();
  [[maybe_unused]] const CLI::Option* model =
      command->add_option("--model")
          ->description("A model; MODEL@CLASS runs it on those objects. Its settings follow it")
          ->type_name("MODEL")
          ->take_all()
          ->required();
  add_property_flags(command);
  command->add_flag("--track", analysis.track, "Follow objects from frame to frame");
  command->add_option("--zones", analysis.zones, "Count tracks into these zones and across these lines")
      ->type_name("FILE.toml");
  command->add_option("--blur", analysis.blur, "Blur these classes, and draw nothing")->type_name("CLASSES");
  command->add_option("--keep", analysis.keep, "Blur all but these classes, and draw nothing")
      ->type_name("CLASSES");
  command
      ->add_option("--draw", analysis.draw,
                   "Some of boxes, captions, keypoints, masks, trails and zones; all; or none")
      ->type_name("PARTS");
  command->add_option("--format", arguments->formats, "What to write; the default is jsonl,media")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"jsonl", "csv", "coco", "mot", "yolo", "srt", "vtt", "media"}));
  command->add_option("--jobs", arguments->jobs, "Files at once; by default one more than the cores")
      ->check(CLI::Range(1, 1024));
  command->add_flag("--overwrite", arguments->overwrite, "Do all again, and replace any file but an input");
  [[maybe_unused]] const CLI::Option* shard =
      command->add_option("--shard")
          ->description("Do this worker's share of the files; INDEX may be a name that ends in -N")
          ->type_name("INDEX/COUNT");
  command->add_option("-o,--output", arguments->output, "The folder for the results")
      ->type_name("FOLDER")
      ->required();
#if SLUICE_HAS_GSTREAMER
  command->callback([=] {
    arguments->analysis.models = models_of(command, model);
    try {
      const run::Shard share = shard->empty() ? run::Shard() : run::Shard::parse(shard->results()[0]);
      std::tie(arguments->shard, arguments->shards) = std::pair(share.index, share.count);
    } catch (const Error& error) {
      throw CLI::ValidationError("--shard", error.what());
    }
    process::process(*arguments);
  });
#else
  command->callback([] { fail("this build has no GStreamer to decode media with"); });
#endif
}

void add_eval(CLI::App& app) {
  const auto arguments = std::make_shared<process::EvaluationArguments>();
  CLI::App* command = app.add_subcommand("eval", "Give a detector's COCO mAP on labelled pictures");
  [[maybe_unused]] const CLI::Option* model =
      command->add_option("MODEL")
          ->description("A model file, or a name from `sluice models list`")
          ->required();
  command
      ->add_option("DATASET", arguments->dataset,
                   "A COCO file, a YOLO data.yaml, or a folder with either layout")
      ->required();
  add_property_flags(command);
  command
      ->add_option("--images", arguments->images,
                   "The folder of a COCO file's pictures, if it is not found unasked")
      ->type_name("FOLDER");
  command->add_option("-o,--output", arguments->results, "Also write the detections, as COCO results")
      ->type_name("FILE.json");
  command->add_flag("--json", arguments->json, "Print JSON");
#if SLUICE_HAS_GSTREAMER
  command->callback([=] {
    arguments->model = models_of(command, model)[0];
    process::evaluate(*arguments);
  });
#else
  command->callback([] { fail("this build has no GStreamer to run pictures through"); });
#endif
}

}  // namespace

void add_process_commands(CLI::App& app) {
  add_process(app);
  add_eval(app);
}

}  // namespace sluice::cli
