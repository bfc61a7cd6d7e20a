#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "core/base/error.hpp"
#include "devices/registry.hpp"
#include "pipelines/cli/model_setup.hpp"
#include "pipelines/cli/npy.hpp"
#include "pipelines/cli/process_flags.hpp"
#include "pipelines/run/run.hpp"

namespace sluice::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

void parse_shape_setting(const std::string& setting) { parse_shape(setting.substr(setting.rfind('=') + 1)); }
void parse_scale_setting(const std::string& setting) { parse_factor(setting.substr(setting.rfind('=') + 1)); }

/// An empty string if the setting is well formed, as CLI11 wants.
template <auto kParse>
std::string problem_with(const std::string& setting) {
  try {
    kParse(setting);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", SLUICE_VERSION);
    app_.require_subcommand(1);
    add_process_commands(app_);
    add_infer();
    add_bench();
    add_compile();
    add_inspect();
    add_verify();
    add_quantize();
    add_run();
    add_listings();
  }

  int run(int count, char** words) {
    try {
      app_.parse(count, words);
      return 0;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kWrongUsage;
    }
  }

 private:
  CLI::App* add_model_command(const std::string& name, const std::string& summary) {
    CLI::App* command = app_.add_subcommand(name, summary);
    const auto repeatable = [&](const char* flag, std::vector<std::string>& values, const char* form,
                                const char* help) {
      return command->add_option(flag, values, help)->type_name(form);
    };
    command->add_option("MODEL", model_.model, "A model file, or a name from `sluice models list`")
        ->required();
    command
        ->add_option("--device", model_.device,
                     "A name from `sluice devices`, auto, or a list in order of preference")
        ->capture_default_str();
    command->add_option("--precision", model_.precision, "The default computes what the file says")
        ->check(CLI::IsMember({"f32", "bf16", "f16", "int8"}));
    repeatable("--shape", model_.shapes, "NAME=1x3x320x320", "The sizes of an input")
        ->check(problem_with<parse_shape_setting>);
    repeatable("--input", model_.inputs, "NAME=FILE.npy", "The data of an input");
    repeatable("--scale", model_.scales, "NAME=FACTOR",
               "For device lowpower, the integer that stands for an input's 1")
        ->check(problem_with<parse_scale_setting>);
    repeatable("--disable-pass", model_.options.disabled_passes, "NAME", "Leave a compiler pass out")
        ->check(CLI::IsMember(pass_names()));
    command
        ->add_option("--dump-passes", model_.options.dump_directory, "Write the graph there after each pass")
        ->check(CLI::ExistingDirectory);
    return command;
  }

  CLI::Option* add_format(CLI::App* command, const char* flag, Format format, const char* help) {
    return command->add_flag_callback(
        flag, [this, format] { format_ = format; }, help);
  }
  CLI::Option* add_json(CLI::App* command) {
    return add_format(command, "--json", Format::json, "Print JSON");
  }

  void add_description(CLI::App* command) {
    command
        ->add_option("--description", model_.description,
                     "The model's description, if it is not found unasked")
        ->type_name("FILE.toml");
    command
        ->add_option("--input-size", model_.input_size,
                     "The size at which the model runs, if its graph allows")
        ->type_name("WIDTHxHEIGHT");
  }

  void add_infer() {
    CLI::App* command = add_model_command("infer", "Run a model once on .npy files");
    command->add_option("--output-dir", output_, "Gets 0.npy, 1.npy... in the model's output order")
        ->required();
    command->callback([this] { infer(model_, output_); });
  }

  void add_bench() {
    CLI::App* command = add_model_command("bench", "Time a model, on random data unless inputs are given");
    command->add_option("--threads", bench_.threads, "The most cores to use; the default is all")
        ->check(CLI::Range(1, 4096));
    command->add_option("--batch", model_.batch, "The size of each input's batch axis")
        ->check(CLI::Range(1, 65536));
    command->add_option("--seconds", bench_.seconds, "How long to measure")
        ->check(CLI::Range(0.0, 86400.0))
        ->capture_default_str();
    command->add_flag("--profile", bench_.profile, "Also give the time of each command");
    add_json(command);
#if SLUICE_HAS_GSTREAMER
    CLI::Option* video =
        command->add_option("--video", bench_.video, "Compare change-aware with dense inference on this clip")
            ->type_name("CLIP")
            ->excludes("--batch", "--seconds", "--profile", "--input", "--shape");
    command->add_option("--change-tolerance", bench_.change_tolerance, "With --video: auto or a number")
        ->capture_default_str()
        ->needs(video);
    command->add_option("--frames", bench_.frames, "With --video: stop after so many")
        ->check(CLI::Range(1, INT32_MAX))
        ->needs(video);
    add_description(command);
    command->callback([this] { (bench_.video.empty() ? bench : bench_video)(model_, bench_, format_); });
#else
    command->callback([this] { bench(model_, bench_, format_); });
#endif
  }

  void add_compile() {
    CLI::App* command = add_model_command("compile", "Save a compiled model, with its source, as one file");
    command->add_option("-o,--output", output_, "The file to write")->type_name("FILE.slb")->required();
    add_description(command);
    command->callback([this] { compile(model_, output_); });
  }

  void add_inspect() {
    CLI::App* command =
        add_model_command("inspect", "Show a model's inputs, outputs, commands, memory and description");
    add_description(command);
    add_json(command)->excludes(
        add_format(command, "--dot", Format::dot, "Print the optimised graph for Graphviz"));
#if SLUICE_HAS_GSTREAMER
    CLI::Option* pictures =
        command
            ->add_option("--try", pictures_,
                         "Find a description by what it makes of these pictures or videos")
            ->type_name("PICTURE")
            ->excludes("--json", "--dot", "--input", "--shape", "--precision");
    command
        ->add_option("--output-dir", output_, "With --try: gets the best, drawn; the default is MODEL-tried")
        ->needs(pictures);
    command->callback([this] {
      pictures_.empty() ? inspect(model_, format_) : try_descriptions(model_, pictures_, output_);
    });
#else
    command->callback([this] { inspect(model_, format_); });
#endif
  }

  void add_verify() {
    CLI::App* command = add_model_command("verify", "Compare a device with the reference, layer by layer");
    command->add_option("--tolerance", tolerance_, "The largest relative L2 error that passes")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
    command->callback([this] { verify(model_, tolerance_); });
  }

  void add_quantize() {
    CLI::App* command = add_model_command("quantize",
                                          "Make an int8 model from your footage, or an int16 one from your "
                                          "audio or tensors, and report what that costs");
    command
        ->add_option("--calibrate", footage_.files,
                     "Videos, pictures, recordings or [NAME=]FILE.npy, like what the model will meet")
        ->type_name("MEDIA")
        ->check([](const std::string& file) {
          return CLI::ExistingFile(is_npy(file) ? file.substr(file.find('=') + 1) : file);
        })
        ->required();
    command->add_option("--frames", footage_.frames, "How many frames to use, over all the files")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    command->add_option("-o,--output", output_, "The file to write")->type_name("FILE.slb")->required();
    add_description(command);
#if SLUICE_HAS_GSTREAMER
    command->callback([this] { quantize(model_, footage_, output_); });
#else
    command->callback([] { fail("this build has no GStreamer to decode footage with"); });
#endif
  }

  void add_run() {
    CLI::App* command =
        app_.add_subcommand("run", "Run many cameras unattended, with a status page and metrics");
    command->add_option("CONFIG", run_.config, "A TOML file of cameras, stages and outputs")->required();
    command->add_flag("--check", run_.check, "Only read the file and load its models");
    command->add_option("--state-dir", run_.state_dir, "The folder for spools and recordings")
        ->type_name("DIR");
#if SLUICE_HAS_GSTREAMER
    command
        ->add_option("--shard", run_.shard,
                     "Run this worker's share of the cameras; INDEX may be a name that ends in -N")
        ->type_name("INDEX/COUNT")
        ->check(problem_with<run::Shard::parse>);
    command->add_option("--listen", run_.listen, "The address of the status page")
        ->type_name("HOST:PORT")
        ->check(problem_with<run::Endpoint::parse>);
    command->callback([this] { run::serve(run_); });
#else
    command->callback([] { fail("this build has no GStreamer to run cameras with"); });
#endif
  }

  void add_listings() {
    CLI::App* command = app_.add_subcommand("devices", "List the devices, and say why any is absent");
    add_json(command);
    command->callback([this] { devices(format_); });
    app_.add_subcommand("ops", "List the ops that load, for each model format")->callback(list_ops);
    app_.add_subcommand("build-kernels", "Build OpenCL kernels for the process that started this one")
        ->group("")
        ->callback([] { build_kernels(std::string(std::istreambuf_iterator(std::cin), {})); });

    CLI::App* models =
        app_.add_subcommand("models", "List and download pretrained models")->require_subcommand(1);
    command = models->add_subcommand("list", "List the catalogue");
    add_json(command);
    command->callback([this] { list_models(format_); });
    command = models->add_subcommand("pull", "Download models into the cache, or check those there");
    CLI::Option* names = command->add_option("NAME", names_, "Names from `sluice models list`");
    const CLI::Option* all =
        command->add_flag("--all")->description("Every model of the catalogue")->excludes(names);
    command->add_option("-o,--output", output_, "A folder to fill as a mirror, in place of the cache")
        ->type_name("DIR");
    command->callback([this, all] {
      if (names_.empty() && all->empty()) throw CLI::RequiredError("NAME or --all");
      pull_models(names_, output_);
    });
  }

  CLI::App app_{"Sluice compiles and runs neural networks for streaming media.", "sluice"};
  ModelArguments model_;
  BenchArguments bench_;
  QuantizeArguments footage_;
  run::Arguments run_;
  Format format_ = Format::text;
  std::vector<std::string> names_;
  std::vector<std::string> pictures_;
  std::string output_;
  double tolerance_ = 1e-4;
};

}  // namespace
}  // namespace sluice::cli

int main(int count, char** words) {
  // A closed pipe or a file size limit is then an error like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = sluice::cli::CommandLine().run(count, words);
    sluice::require(std::fflush(stdout) == 0, "cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("sluice: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sluice: %s\n", error.what());
  }
  return sluice::cli::kFailure;
}
