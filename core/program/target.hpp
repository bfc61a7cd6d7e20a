#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>

#include "core/program/layout.hpp"
#include "core/program/options.hpp"

namespace sluice {

class Graph;
struct CompiledModel;
struct Program;
struct Target;

/// One op at one place in a graph, with static types.
struct Site {
  const Op& op;
  Operands operands;
  std::span<const Type> results;
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool keeps_order = false;  ///< it is slower than a reorder unless its result lies as its operand does
};

struct KernelChoice {
  std::string kernel;
  Ports ports;
  bool fallback = false;  ///< right but slow: the op's decomposition, if it has one, is better
  std::string refusal;    ///< if not empty: why the op must run on the fallback target instead
};

/// `name` is what `CompileOptions::disabled_passes` takes.
template <class Signature>
struct Pass {
  std::string_view name;
  std::function<Signature> run;
};

/// The passes that a target adds to the compiler's own, in the order in which they run.
struct Passes {
  /// On every graph, the bodies of loops too. They keep its inputs and outputs.
  std::vector<Pass<Graph(const Graph&, const Target&)>> graph;
  /// On a model's main graph, before it is partitioned. They may add reports and refusals to the model, and
  /// change the type of both ends of one of its states.
  std::vector<Pass<Graph(const Graph&, const CompileOptions&, CompiledModel&)>> model;
  /// On every program, before its memory is planned.
  std::vector<Pass<void(Program&, const Target&, Precision)>> program;
};

/// What the compiler knows of a device. Needs no hardware.
struct Target {
  std::string name;         ///< for messages: "device cpu"
  std::string id;           ///< differs whenever a program for one target would be wrong on the other
  std::string fingerprint;  ///< of the sources that decide what its programs mean

  std::vector<Precision> precisions;  ///< those that it has besides `as_file`
  std::string precision_advice;       ///< for a user who asks for another
  /// The data on which it runs a NarrowConv. It declines a layer that would be faster in f32.
  std::vector<Element> narrow_products;
  bool gains_by_calibration = false;  ///< a float model is faster once it is quantised to 8 bits
  bool heeds_gates = false;           ///< its Sparse layers save work
  bool gathers_cells = false;         ///< it sends the host only those cells that pass a program's gate
  bool fuses_chains = false;          ///< it has kernels for Chain and Attention
  bool attends_in_f16 = false;        ///< it has one for Attention at precision f16 alone
  /// Floats that its kernels widen as they load and round as they store, so that any f32 view may be one.
  std::vector<Element> narrow_storage;
  std::vector<std::string> row_kernels;  ///< those that can be part of a band
  int64_t command_cost = 0;              ///< an extra command pays only in a layer of this many multiplies
  bool quantises = false;                ///< it makes integers of floats itself, by `CompileOptions::scaling`
  bool takes_frames = true;              ///< if not, its fallback runs the whole of a video model

  /// Looks at types and at which operands are constant, not at their data. Every op has a plain-layout
  /// form, and a Broadcast takes any layouts, so this cannot fail.
  std::function<KernelChoice(const Site&)> choose;
  /// An operand whose port has `packed_bytes`, in the chosen kernel's format. Not set if no port has.
  std::function<Tensor(const Site&, size_t operand)> pack;
  std::shared_ptr<const Target> fallback;  ///< runs what this one refuses; null if it refuses nothing
  Passes passes;

  [[nodiscard]] bool has(Precision precision) const {
    return precision == Precision::as_file || std::ranges::count(precisions, precision) != 0;
  }
  [[nodiscard]] bool multiplies(Element element) const {
    return std::ranges::count(narrow_products, element) != 0;
  }
  [[nodiscard]] bool runs_by_rows(std::string_view kernel) const {
    return std::ranges::count(row_kernels, kernel) != 0;
  }
};

}  // namespace sluice
