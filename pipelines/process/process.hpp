#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

// `sluice process` and `sluice eval`.

namespace sluice::process {

struct ModelChoice {
  std::string model;                            ///< MODEL or MODEL@CLASS
  std::map<std::string, std::string> settings;  ///< its element's properties
};

/// What is done to each input.
struct Analysis {
  std::vector<ModelChoice> models;
  bool track = false;
  std::string zones;  ///< a file
  std::string blur;
  std::string keep;
  std::string draw;  ///< if empty, nothing where something is blurred, and otherwise all
};

struct Arguments {
  std::vector<std::string> inputs;
  Analysis analysis;
  std::set<std::string> formats{"jsonl", "media"};
  std::string output;
  unsigned shard = 0;
  unsigned shards = 1;
  unsigned jobs = 0;  ///< 0 to choose
  bool overwrite = false;
};

/// Reports each input that fails as it goes, and then fails itself.
void process(Arguments arguments);

struct EvaluationArguments {
  ModelChoice model;
  std::string dataset;
  std::string images;   ///< the folder of a COCO file's pictures, if it is not found unasked
  std::string results;  ///< a file for the detections
  bool json = false;
};

void evaluate(EvaluationArguments arguments);

}  // namespace sluice::process
