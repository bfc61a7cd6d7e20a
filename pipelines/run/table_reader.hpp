#pragma once

// Heavy: include it only from source files.
#include "core/media/descriptions/toml_text.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/secrets.hpp"

namespace sluice::run {

/// Reads values and elements from a site file's tables. Each error names the file and the line.
class TableReader {
 protected:
  using Keys = std::vector<std::string>;

  explicit TableReader(std::string file) : file_(std::move(file)) {}

  /// As GObject does, this takes _ for -.
  static toml::node* find(toml::table& table, std::string_view name);
  [[nodiscard]] std::string place(const toml::node& node) const;
  [[noreturn]] void refuse(const toml::node& node, const std::string& problem) const;
  void allow(const toml::table& table, std::string_view owner, const Keys& keys) const;
  /// `header` is as the file has it: "camera.stage".
  std::vector<toml::table*> tables(toml::table& parent, const std::string& header, size_t most) const;
  [[nodiscard]] std::string literal(const toml::node& node, std::string_view key) const;
  [[nodiscard]] std::string text(const toml::node& node, std::string_view key, TextKind kind) const;
  [[nodiscard]] double number(toml::table& table, std::string_view key, double least, double most,
                              double usual) const;
  [[nodiscard]] bool is_on(const toml::table& table, std::string_view key) const;
  /// One instance of each kind, to ask about its pads and properties. Null if there is no such element.
  GstElement* sample_of(const std::string& factory);
  /// Every key of the table but those in `keys` is a property.
  ElementConfig element(toml::table& table, const std::string& factory, std::string_view owner, Keys keys);

 private:
  /// A property's value, as gst-launch would be given it.
  [[nodiscard]] std::string property_text(const toml::node& node, const GParamSpec* spec) const;
  /// A list is "a,b", a list of points "x,y x,y", and a list of polygons "x,y x,y x,y; x,y x,y x,y".
  [[nodiscard]] std::string list_text(const toml::array& list, const GParamSpec* spec) const;
  /// "person=0.5,car=0.7".
  [[nodiscard]] std::string pairs_text(const toml::table& table, const GParamSpec* spec) const;

  std::string file_;
  std::map<std::string, library::ElementPtr> samples_;
};

}  // namespace sluice::run
