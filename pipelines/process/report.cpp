#include "pipelines/process/report.hpp"

#include "core/base/parse.hpp"
#include "pipelines/process/values.hpp"
#include "pipelines/process/writers.hpp"

namespace sluice::process {
namespace {

/// Adds each number to the one in the same place, but keeps the greater of those called "most".
void add_up(Json& total, const Json& more) {
  for (const auto& [key, value] : more.items()) {
    Json& sum = total[key];
    if (value.is_object()) {
      if (sum.is_null()) sum = Json::object();
      add_up(sum, value);
    } else if (sum.is_null() || key == "most") {
      sum = std::max(sum, value);
    } else if (value.is_number_integer()) {
      sum = sum.get<uint64_t>() + value.get<uint64_t>();
    } else {
      sum = rounded_to(sum.get<double>() + value.get<double>(), 1000);
    }
  }
}

void write_rows(std::ostream& csv, const std::string& file, const Json& summary) {
  const auto table = [&](const char* key) { return summary.value(key, Json::object()); };
  const auto rows = [&](const Json& entries, const char* kind) {
    for (const auto& [name, numbers] : entries.items()) {
      csv << csv_text(file) << ',' << kind << ',' << csv_text(name);
      for (const char* column : {"detections", "frames", "most", "tracks", "in", "out", "events", "seconds"})
        csv << ',' << (numbers.contains(column) ? numbers[column].dump() : "");
      csv << '\n';
    }
  };
  rows(table("labels"), "label");
  rows(table("counts"), "zone");
  rows(table("sounds"), "sound");
}

/// As in COCO's own sets, pictures that are all called by distinct numbers have those as their ids.
std::vector<int64_t> ids_from_names(const std::vector<const Input*>& done) {
  std::vector<int64_t> ids;
  for (const Input* input : done) {
    const auto id = parse_number<int64_t>(std::filesystem::path(input->name).filename().string());
    if (!id || medium_of(input->file_name()) != Medium::picture) return {};
    ids.push_back(*id);
  }
  std::vector<int64_t> sorted = ids;
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end() ? ids : std::vector<int64_t>();
}

void write_coco(std::ostream& file, const OutputFolder& folder, const std::vector<const Input*>& done,
                const ClassTable& classes) {
  const std::vector<int64_t> ids = ids_from_names(done);
  const auto each_image = [&](const std::function<void(Json&, int64_t id)>& visit) {
    int64_t next = ids.empty() ? 1 : std::ranges::max(ids) + 1;
    for (size_t index = 0; index < done.size(); ++index) {
      std::ifstream part(folder.root() / OutputFolder::hidden_name(done[index]->name, kCocoPart));
      for (std::string line; std::getline(part, line);) {
        Json entry = Json::parse(line);
        visit(entry, ids.empty() || entry["image"].contains("frame") ? next++ : ids[index]);
      }
    }
  };
  const char* comma = "";
  const auto item = [&](const Json& value) { file << std::exchange(comma, ",") << '\n' << text_of(value); };
  const auto list = [&](const char* opening) {
    file << opening;
    comma = "";
  };
  list(R"({"info":{"description":"Detections by Sluice"},"licenses":[],"images":[)");
  each_image([&](Json& entry, int64_t id) {
    entry["image"]["id"] = id;
    item(entry["image"]);
  });
  std::map<int, std::string> categories;
  for (const auto& [label, number] : classes.numbers()) categories[classes.coco_id(label, number)] = label;
  list("],\n\"annotations\":[");
  each_image([&, count = 0](Json& entry, int64_t id) mutable {
    for (Json& annotation : entry["annotations"]) {
      categories.emplace(annotation["category_id"], annotation["label"]);
      annotation.erase("label");
      annotation.update({{"id", ++count}, {"image_id", id}});
      item(annotation);
    }
  });
  list("],\n\"categories\":[");
  for (const auto& [id, name] : categories) item({{"id", id}, {"name", name}});
  file << "]}\n";
}

}  // namespace

Json write_report(const OutputFolder& folder, const std::string& share, const std::vector<const Input*>& done,
                  const std::vector<std::string>& failures, const Chain& chain,
                  const std::set<std::string>& formats) {
  Outputs outputs(folder, "/job" + share);  // no input's name begins so
  std::ostream& summary = outputs.open("summary" + share + ".json");
  std::ostream* csv = formats.contains("csv") ? &outputs.open("summary" + share + ".csv") : nullptr;
  if (csv != nullptr) *csv << "file,kind,name,detections,frames,most,tracks,in,out,events,seconds\n";
  Json totals{{"files", done.size()}, {"frames", 0}, {"seconds", 0.0}, {"labels", Json::object()}};
  summary << R"({"version":1,"files":[)";
  for (const char* comma = ""; const Input* input : done) {
    const Json own = folder.summary_of(input->name);
    add_up(totals, own);
    if (csv != nullptr) write_rows(*csv, input->shown(), own);
    Json entry{{"input", input->shown()}, {"name", input->name}};
    entry.update(own);
    summary << std::exchange(comma, ",") << '\n' << text_of(entry);
  }
  summary << "],\n\"failed\":" << text_of(failures, 1) << ",\n\"total\":" << text_of(totals, 1) << "}\n";

  if (formats.contains("coco"))
    write_coco(outputs.open("coco" + share + ".json"), folder, done, chain.classes());
  if (formats.contains("yolo")) {
    std::string names = "names:\n";
    for (int number = 0; const std::string& name : chain.classes().names())
      names += fmt::format("  {}: {}\n", number++, text_of(name));
    outputs.write("names" + share + ".yaml", names);
  }
  outputs.commit({.address = folder.root()}, {}, Json::object());
  return totals;
}

std::string totals_text(const Json& totals) {
  constexpr size_t kMostLabels = 10;
  std::vector<std::pair<std::string, Json>> labels;
  for (const auto& [label, numbers] : totals.at("labels").items()) labels.emplace_back(label, numbers);
  std::ranges::stable_sort(labels, std::greater(), [](const auto& entry) {
    return entry.second.at("detections").template get<uint64_t>();
  });
  const auto counted = [](const Json& count, std::string_view noun) {
    return fmt::format("{} {}{}", count.dump(), noun, count == 1 ? "" : "s");
  };
  std::string text;
  for (const auto& [label, numbers] : std::span(labels).first(std::min(labels.size(), kMostLabels))) {
    text += fmt::format("  {}: in {}, up to {} at once{}\n", label, counted(numbers["frames"], "frame"),
                        numbers["most"].dump(),
                        numbers["tracks"] != 0 ? ", on " + counted(numbers["tracks"], "track") : "");
  }
  if (labels.size() > kMostLabels)
    text += fmt::format("  and {}\n", counted(labels.size() - kMostLabels, "more label"));
  const Json counts = totals.value("counts", Json::object());
  for (const auto& [name, numbers] : counts.items())
    text += fmt::format("  {}: {} in, {} out\n", name, numbers["in"].dump(), numbers["out"].dump());
  const Json sounds = totals.value("sounds", Json::object());
  for (const auto& [name, numbers] : sounds.items())
    text += fmt::format("  {}: {}, for {:.1f} s\n", name, counted(numbers["events"], "time"),
                        numbers["seconds"].get<double>());
  return text.empty() ? "  Nothing was found.\n" : text;
}

}  // namespace sluice::process
