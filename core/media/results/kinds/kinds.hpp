#pragma once

#include <algorithm>
#include <string_view>

#include "core/media/results/kinds/attribute.hpp"
#include "core/media/results/kinds/class_mask.hpp"
#include "core/media/results/kinds/dense_map.hpp"
#include "core/media/results/kinds/raw_tensor.hpp"

/// The kinds of result that a frame, an object and a model's findings each hold a list of, with the name of
/// that list. A kind is a struct that has:
///
///     name                     unique in its list
///     kRecordKey, to_json()    the table of a record that it goes in, and its value there
///     move_positions(motion)   calls motion.apply() on each of its boxes, points and masks
///     likeness(other)          from 0 to 1: how far two runs of a model agree on it
///     stage                    if it has this member, the stage that made it is written there
#define SLUICE_RESULT_KINDS(KIND) \
  KIND(Attribute, attributes)     \
  KIND(ClassMask, class_masks)    \
  KIND(RawTensor, tensors)        \
  KIND(DenseMap, maps)

// Declares the lists as members. A base class would cost their owners their designated initialisers.
#define SLUICE_RESULT_FIELD(Kind, list) std::vector<Kind> list;

namespace sluice {

/// Calls `visit` once for each kind, with each owner's list of it.
template <class Visit, class... Owners>
void for_each_kind(const Visit& visit, Owners&... owners) {
#define SLUICE_VISIT(Kind, list) visit(owners.list...);
  SLUICE_RESULT_KINDS(SLUICE_VISIT)
#undef SLUICE_VISIT
}

/// Null if the list has nothing of that name.
template <class Named>
const Named* find_named(const std::vector<Named>& list, std::string_view name) {
  const auto found = std::ranges::find(list, name, &Named::name);
  return found != list.end() ? &*found : nullptr;
}

/// Adds `item`, in place of any of the same name.
template <class Named>
void set_named(std::vector<Named>& list, Named item) {
  std::erase_if(list, [&](const Named& one) { return one.name == item.name; });
  list.push_back(std::move(item));
}

/// Gives `owner` the results of every kind that `source` has, in place of any of the same name. They are
/// moved unless `source` is const.
void merge_kinds(auto& owner, auto& source) {
  const auto merge = [](auto& list, auto& more) {
    for (auto& item : more) set_named(list, std::move(item));
  };
  for_each_kind(merge, owner, source);
}

void move_kinds(auto& owner, const auto& motion) {
  for_each_kind(
      [&](auto& list) {
        for (auto& item : list) item.move_positions(motion);
      },
      owner);
}

void set_stage_of_kinds(auto& owner, int stage) {
  const auto set = [&](auto& list) {
    if constexpr (requires { list[0].stage; }) {
      for (auto& item : list) item.stage = stage;
    }
  };
  for_each_kind(set, owner);
}

}  // namespace sluice
