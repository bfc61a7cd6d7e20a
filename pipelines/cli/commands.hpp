#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/program/options.hpp"

// The subcommands of `sluice`. Each prints its result or throws.

namespace sluice::cli {

/// What every command that takes a model is told.
struct ModelArguments {
  std::string model;
  std::string device = "cpu";
  std::string precision;
  std::vector<std::string> shapes;  ///< NAME=1x3x320x320
  std::vector<std::string> inputs;  ///< NAME=FILE.npy
  std::vector<std::string> scales;  ///< NAME=FACTOR
  int64_t batch = 0;                ///< 0 leaves it to the model
  std::string description;
  std::string input_size;
  CompileOptions options;
};

struct BenchArguments {
  int threads = 0;
  double seconds = 2;
  bool profile = false;
  std::string video;
  std::string change_tolerance = "auto";
  int frames = INT32_MAX;
};

struct QuantizeArguments {
  std::vector<std::string> files;
  int frames = 200;
};

enum class Format : uint8_t { text, json, dot };

void infer(const ModelArguments& arguments, const std::string& output_directory);
void bench(const ModelArguments& arguments, const BenchArguments& bench, Format format);
/// Only in a build with GStreamer, which decodes the footage.
void bench_video(const ModelArguments& arguments, const BenchArguments& bench, Format format);
void compile(const ModelArguments& arguments, const std::string& output);
void inspect(const ModelArguments& arguments, Format format);
/// Ranks the likely descriptions by what they find in these pictures, and writes and draws the best in
/// `folder`, or in one named after the model if that is empty. Only in a build with GStreamer.
void try_descriptions(const ModelArguments& arguments, const std::vector<std::string>& files,
                      std::string folder);
void verify(const ModelArguments& arguments, double tolerance);
/// Only in a build with GStreamer, which decodes the footage.
void quantize(const ModelArguments& arguments, const QuantizeArguments& footage, const std::string& output);
/// What `quantize` does for audio and tensors.
void quantize_fixed_point(ModelArguments arguments, const std::vector<std::string>& files,
                          const std::string& output);
void devices(Format format);
/// Prints the catalogue, with each model's licence and whether it has been pulled.
void list_models(Format format);
/// Downloads these models of the catalogue, or all if none is named, and prints their paths. They go into
/// `folder`, or the cache if that is empty.
void pull_models(const std::vector<std::string>& names, const std::string& folder);
/// As Markdown: docs/reference/ops.md is this text.
void list_ops();

}  // namespace sluice::cli
