#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/media/results/results.hpp"

namespace sluice::process {

/// One numbering of the classes of several detectors, for formats that have only numbers. The first
/// detector's keep their own.
class ClassTable {
 public:
  void add(const SharedList<ClassName>& classes);

  /// A class that its model did not announce comes after all that were.
  [[nodiscard]] int number_of(const Object& object) const;
  /// By number. A class that has no name, or is not wanted, is called by its number.
  [[nodiscard]] std::vector<std::string> names() const;
  /// COCO's own id if these are COCO's classes, and otherwise the number plus one.
  [[nodiscard]] int coco_id(const std::string& label, int number) const;
  [[nodiscard]] const std::map<std::string, int>& numbers() const { return numbers_; }

 private:
  std::map<std::string, int> numbers_;
  int end_ = 0;
  bool are_cocos_ = false;
};

}  // namespace sluice::process
