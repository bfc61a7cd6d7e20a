#include "core/base/zip.hpp"

#include <zip.h>

#include "core/base/error.hpp"

namespace sluice {
namespace {

/// Opens the source that `make_source` gives.
zip_t* open_archive(const std::function<zip_source_t*(zip_error_t*)>& make_source) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> release(&error, zip_error_fini);
  zip_source_t* source = make_source(&error);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive != nullptr) return archive;  // which now owns the source
  zip_source_free(source);
  fail("cannot read the zip archive: {}", zip_error_strerror(&error));
}

}  // namespace

ZipArchive::ZipArchive(zip* archive) : archive_(archive, zip_discard) {}

ZipArchive ZipArchive::of_bytes(std::string_view bytes) {
  return ZipArchive(open_archive(
      [&](zip_error_t* error) { return zip_source_buffer_create(bytes.data(), bytes.size(), 0, error); }));
}

ZipArchive ZipArchive::of_file(const std::string& path) {
  return ZipArchive(
      open_archive([&](zip_error_t* error) { return zip_source_file_create(path.c_str(), 0, -1, error); }));
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> all;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    if (const char* name = zip_get_name(archive_.get(), index, 0)) all.emplace_back(name);
  }
  return all;
}

void ZipArchive::read(const std::string& name, uint64_t limit,
                      const std::function<void(std::string_view)>& receive) const {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                  zip_fclose);
  if (!member) fail("cannot unpack {}: {}", name, zip_strerror(archive_.get()));
  std::string piece(64 << 10, '\0');
  // The length that the archive declares may be a lie, so what comes out is counted.
  for (uint64_t total = 0;;) {
    const zip_int64_t count = zip_fread(member.get(), piece.data(), piece.size());
    if (count < 0) fail("cannot unpack {}: {}", name, zip_file_strerror(member.get()));
    if (count == 0) return;
    total += count;
    require(total <= limit, "{} unpacks to more than {} bytes", name, limit);
    receive(std::string_view(piece).substr(0, count));
  }
}

std::string ZipArchive::read(const std::string& name, uint64_t limit) const {
  std::string contents;
  read(name, limit, [&](std::string_view piece) { contents += piece; });
  return contents;
}

}  // namespace sluice
