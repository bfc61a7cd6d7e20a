#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <cmath>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <span>

#include "pipelines/run/status.hpp"

namespace sluice::run {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

/// A field of an element's `stats`.
struct Field {
  const char* key;
  const char* metric;
  const char* help;
};

constexpr std::array kSourceFields{
    Field{"decoded", "sluice_source_decoded_frames_total", "Frames decoded."},
    Field{"frames", "sluice_source_frames_total", "Decoded frames that the stages had room for."},
    Field{"shed", "sluice_source_shed_frames_total", "Frames left undecoded under overload."},
    Field{"outages", "sluice_source_outages_total", "Times that the camera went down."},
    Field{"reconnects", "sluice_source_reconnects_total", "Attempts to connect again."},
};

constexpr std::array kStageFields{
    Field{"inferred", "sluice_stage_inferred_frames_total", "Frames that the model ran on."},
    Field{"skipped", "sluice_stage_skipped_frames_total", "Frames that the device had no time for."},
    Field{"non-finite", "sluice_stage_non_finite_frames_total",
          "Frames for which the model gave NaN or infinity."},
    Field{"change-agreement", "sluice_stage_change_agreement_ratio",
          "Agreement of change-aware inference with dense."},
    Field{"change-work", "sluice_stage_change_work_ratio",
          "Share of the arithmetic that change-aware inference does."},
    Field{"change-tolerance", "sluice_stage_change_tolerance",
          "The tolerance that change-aware inference uses."},
};

constexpr std::array kOutputFields{
    Field{"published", "sluice_output_published_records_total",
          "Records written, or acknowledged by the broker."},
    Field{"spooled", "sluice_output_spooled_records", "Records waiting for the broker."},
    Field{"dropped", "sluice_output_dropped_records_total",
          "Records lost to a full spool or disk, or refused."},
    Field{"connected", "sluice_output_up", "Whether records can be delivered."},
};

class Families {
 public:
  /// A name that ends in _total is a counter's.
  template <class Number>
  void add(const std::string& name, const char* help, Labels labels, Number value) {
    const auto type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = sample(name, help, type, std::move(labels));
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  void add(std::span<const Field> fields, const Labels& labels, const Stats& stats) {
    for (const auto& [key, metric, help] : fields) {
      if (stats.contains(key)) add(metric, help, labels, stats.at(key));
    }
  }

  void add_ages(const Labels& labels, const StreamStatus& stream) {
    auto& histogram =
        sample("sluice_result_age_seconds", "From a frame's arrival from the camera until its record is out.",
               prometheus::MetricType::Histogram, labels)
            .histogram;
    histogram.sample_sum = stream.age_sum;
    for (size_t bucket = 0; bucket < stream.ages.size(); ++bucket) {
      histogram.sample_count += stream.ages[bucket];
      histogram.bucket.push_back(
          {histogram.sample_count, bucket < kAgeBounds.size() ? kAgeBounds[bucket] : INFINITY});
    }
  }

  std::string text() && {
    std::vector<prometheus::MetricFamily> list;
    for (auto& [name, family] : families_) list.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(list);
  }

 private:
  prometheus::ClientMetric& sample(const std::string& name, const char* help, prometheus::MetricType type,
                                   Labels labels) {
    auto& metrics =
        families_.try_emplace(name, prometheus::MetricFamily{name, help, type}).first->second.metric;
    return metrics.emplace_back(prometheus::ClientMetric{std::move(labels)});
  }

  std::map<std::string, prometheus::MetricFamily> families_;
};

void add_camera(Families& all, const CameraStatus& camera) {
  const prometheus::ClientMetric::Label name{"camera", camera.name};
  for (const StreamStatus& stream : camera.streams) {
    const Labels labels{name, {"media", stream.media}};
    all.add("sluice_camera_up", "Whether frames are arriving and the pipeline runs.", labels,
            stream.state == "up");
    all.add("sluice_results_total", "Frames that have been through every stage and output.", labels,
            stream.results);
    all.add(kSourceFields, labels, stream.source);
    all.add_ages(labels, stream);
  }
  all.add("sluice_camera_restarts_total", "Times that the pipeline was started again after an error.", {name},
          camera.restarts);
  for (const auto& [stage, stats] : camera.stages) all.add(kStageFields, {name, {"stage", stage}}, stats);
  if (camera.recorded) {
    all.add("sluice_camera_recorded_stream_up", "Whether the stream that is only recorded is arriving.",
            {name}, camera.recorded->state == "up");
  }
  for (const auto& [kind, count] : camera.event_counts) {
    all.add("sluice_events_total", "Events raised.",
            {name,
             {"type", kind.type},
             {"zone", kind.zone},
             {"class", kind.label},
             {"direction", kind.direction}},
            count);
  }
  for (const ZoneCount& zone : camera.zones) {
    if (!zone.line)
      all.add("sluice_zone_tracks", "Tracks in the zone now.", {name, {"zone", zone.name}}, zone.inside);
  }
}

void add_history(Families& all, const History::State& history) {
  for (const auto& [counter, total] : history.totals) {
    if (!history.readable) break;
    for (const auto& [direction, count] : {std::pair{"in", total.in}, {"out", total.out}}) {
      all.add("sluice_counted_total", "Entries, exits and crossings since the history began.",
              {{"camera", counter.camera},
               {"zone", counter.zone},
               {"class", counter.label},
               {"direction", direction}},
              count);
    }
  }
  all.add("sluice_history_up", "Whether the history can be written.", {}, history.problem.empty());
  all.add("sluice_history_waiting_events", "Events that are only in memory.", {}, history.waiting);
  all.add("sluice_history_lost_events_total", "Events that were counted, but found no room to wait in.", {},
          history.lost);
}

void add_process(Families& all) {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  all.add("process_resident_memory_bytes", "Resident memory.", {}, pages * sysconf(_SC_PAGESIZE));
  all.add("process_cpu_seconds_total", "Processor time used.", {},
          static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  all.add("process_open_fds", "Open file descriptors.", {}, entries("/proc/self/fd"));
  all.add("process_threads", "Threads.", {}, entries("/proc/self/task"));
}

}  // namespace

std::string to_metrics(const Status& status) {
  Families all;
  for (const CameraStatus& camera : status.cameras) add_camera(all, camera);
  for (const auto& [device, up] : status.devices)
    all.add("sluice_device_up", "Whether the device runs its models.", {{"device", device}}, up);
  for (const auto& [uri, stats] : status.outputs) all.add(kOutputFields, {{"output", uri}}, stats);
  all.add("sluice_recordings_bytes", "The size of the snapshots and clips on disk.", {},
          status.recordings.bytes);
  all.add("sluice_recordings_saved_total", "Snapshots and clips saved.", {}, status.recordings.saved);
  all.add("sluice_recordings_lost_total", "Snapshots and clips that could not be saved.", {},
          status.recordings.lost);
  all.add("sluice_config_reloads_total", "Reloads of the file, refused ones too.", {}, status.reloads);
  all.add("sluice_config_last_reload_successful", "Whether the file was accepted when it was last read.", {},
          status.reload_error.empty());
  add_history(all, status.history);
  add_process(all);
  return std::move(all).text();
}

}  // namespace sluice::run
