#include "core/program/blob.hpp"

#include "core/base/archive.hpp"
#include "core/base/hash.hpp"
#include "core/program/check.hpp"

namespace sluice {
namespace {

// The high bit and the line ends show up a transfer in text mode.
constexpr std::string_view kMagic = "\x89SLB\r\n\x1a\n";
constexpr uint32_t kVersion = 1;
constexpr uint32_t kMaxSections = 1U << 16U;

uint64_t checksum(const Section& section) { return hash64(section.bytes, hash64(section.name)); }

}  // namespace

void save(Writer& writer, const Subprogram& program) { writer.put(*program); }

void load(Reader& reader, Subprogram& program) {
  require(++reader.depth <= kMaxNesting, "programs are nested more than {} deep", kMaxNesting);
  program = std::make_shared<const Program>(reader.get<Program>());
  --reader.depth;
}

bool is_blob(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::string join_sections(const std::vector<Section>& sections) {
  Writer writer;
  writer.raw(kMagic.data(), kMagic.size());
  writer.put(kVersion, static_cast<uint32_t>(sections.size()));
  for (const Section& section : sections) writer.put(checksum(section), section.name, section.bytes);
  return writer.take();
}

std::vector<Section> split_sections(std::string_view blob) {
  require(is_blob(blob), "it is not a Sluice blob");
  Reader reader(blob.substr(kMagic.size()));
  const auto version = reader.get<uint32_t>();
  require(version == kVersion, "its format is version {}; this release reads version {}", version, kVersion);
  return in_context("it is cut short or damaged", [&] {
    const auto count = reader.get<uint32_t>();
    require(count <= kMaxSections, "it claims {} sections", count);
    std::vector<Section> sections(count);
    for (Section& section : sections) {
      const auto expected = reader.get<uint64_t>();
      reader.into(section.name, section.bytes);
      require(checksum(section) == expected, "a checksum does not match");
    }
    require(reader.at_end(), "bytes follow the last section");
    return sections;
  });
}

std::string_view find_section(const std::vector<Section>& sections, std::string_view name) {
  for (const Section& section : sections) {
    if (section.name == name) return section.bytes;
  }
  fail("it has no section '{}'", name);
}

std::string write_blob(const CompiledModel& model, StoreData store_data) {
  Writer writer;
  writer.store_data = std::move(store_data);
  writer.put(model);
  return join_sections({{"model", writer.bytes()}});
}

CompiledModel read_blob(std::string_view blob, const Target& target, LoadData load_data) {
  Reader reader(find_section(split_sections(blob), "model"));
  reader.load_data = std::move(load_data);
  auto model = reader.get<CompiledModel>();
  check_model(model, target);
  return model;
}

}  // namespace sluice
