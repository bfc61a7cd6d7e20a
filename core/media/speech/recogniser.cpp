#include "core/media/speech/recogniser.hpp"

#include <filesystem>

#include "core/base/shared_instances.hpp"
#include "core/import/safetensors/speech.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

/// Changes when a file of the model does, and is found without reading one.
std::string version_of(const std::string& path) {
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(path, error);
  const fs::path folder = fs::is_directory(whole, error) ? whole : whole.parent_path();
  std::string version = whole;
  for (const char* part : {"", "onnx", "refs"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / part, error))
      version += fmt::format("\n{}", entry.last_write_time(error).time_since_epoch().count());
  }
  return version;
}

}  // namespace

bool is_speech_model(const std::string& path) {
  const std::optional<JsonConfig> config = PretrainedFolder::find_config(path);
  return config && safetensors::transcribes_speech(*config);
}

std::shared_ptr<const Recogniser> open_recogniser(const std::string& path,
                                                  const std::shared_ptr<Device>& device,
                                                  Precision precision) {
  static SharedInstances<std::tuple<std::string, const Device*, Precision>, const Recogniser> loaded;
  return loaded.get({version_of(path), device.get(), precision}, [&] {
    const PartCompiler compiler(PretrainedFolder(path), device, precision);
    const JsonConfig& config = compiler.folder().config();
    require(safetensors::transcribes_speech(config), Cause::bad_model,
            "{} is not a model that turns speech into text: Sluice runs WhisperForConditionalGeneration and "
            "Wav2Vec2ForCTC",
            path);
    const auto load = config.text("model_type") == "whisper" ? load_whisper : load_ctc;
    std::shared_ptr<const Recogniser> recogniser =
        with_cause(Cause::bad_model, [&] { return load(compiler); });
    compiler.release();
    return recogniser;
  });
}

}  // namespace sluice
