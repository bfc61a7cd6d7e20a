#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/media/descriptions/description.hpp"
#include "core/media/descriptions/labels/labels.hpp"

namespace sluice {

/// Finds the labels of a model's heads: in the user's file, the description, the model's metadata or the
/// shipped description, in that order.
class LabelSource {
 public:
  /// Labels, and where they are from. An empty origin means that there are none.
  struct Found {
    Labels labels;
    std::string origin;
  };

  /// One that finds nothing and so never fails, for trying whether a description fits.
  LabelSource() = default;
  /// `folder` is the description's. `metadata` is called only if its labels are needed.
  LabelSource(std::string file, std::string folder, std::function<Found()> metadata,
              std::vector<std::string>& assumptions);

  /// One for each class, numbers if need be; fails with both counts on a list of another length. With 0
  /// classes, which is an unknown number, any list is taken and there may be none. A list may start with
  /// one more if `leading_background`.
  Labels labels(Description& description, const std::string& table, size_t classes,
                bool leading_background = false);
  /// One for each of a text reader's classes but the blank. A list that is one short ends with a space.
  Labels characters(Description& description, const std::string& table, size_t classes);

  /// Fails if the user's file was given to no head, or to several.
  void check_file_use() const;

 private:
  Found find(Description& description, const std::string& table, size_t classes,
             const std::function<Labels(const std::string&)>& read);

  std::string file_;
  std::string folder_;
  std::function<Found()> metadata_;
  std::vector<std::string>* assumptions_ = nullptr;
  int heads_ = 0;
};

}  // namespace sluice
