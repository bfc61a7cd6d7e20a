#pragma once

#include <string>

#include "core/program/layout.hpp"
#include "core/program/options.hpp"

namespace sluice {

struct Command;
struct CompiledModel;
struct Program;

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
};

/// What the compiler knows of a device. Needs no hardware.
class Target {
 public:
  virtual ~Target() = default;

  /// Differs whenever a program for one target would be wrong on the other.
  [[nodiscard]] virtual std::string id() const = 0;
  /// Fails, with the reason, if the target cannot compute at that precision.
  virtual void check_precision(Precision precision) const = 0;
  /// Looks at types and at which operands are constant, not at their data. Every op has a plain-layout
  /// form, and a Broadcast takes any layouts, so this cannot fail.
  [[nodiscard]] virtual KernelChoice choose(const Site& site) const = 0;
  /// An operand whose port has `packed_bytes`, in the chosen kernel's format.
  [[nodiscard]] virtual Tensor pack(const Site& site, size_t operand) const = 0;

  /// Why the op must run on the fallback device instead, or nothing. `choose` calls such a site a fallback.
  [[nodiscard]] virtual std::string refusal(const Site& /*site*/) const { return {}; }
  /// The target that runs what this one refuses; null if it refuses nothing.
  [[nodiscard]] virtual const Target* fallback_target() const { return nullptr; }
  /// May halve storages for that precision, before the memory is planned.
  virtual void narrow(Program& /*program*/, Precision /*precision*/) const {}
  [[nodiscard]] virtual bool reads_halved() const { return false; }
  /// Whether it is faster at a NarrowConv on such data than at a Conv in f32.
  [[nodiscard]] virtual bool multiplies(Element /*element*/) const { return false; }
  /// Whether starting a kernel costs as much as a small layer, so that fewer and larger commands are better.
  [[nodiscard]] virtual bool counts_launches() const { return false; }
  /// How many channels to keep together, if the op is better off with its channels in blocks; else 0.
  [[nodiscard]] virtual int64_t channel_block(const Site& /*site*/) const { return 0; }
  /// Whether it computes in integers alone, and so heeds `CompileOptions::scaling`.
  [[nodiscard]] virtual bool is_fixed_point() const { return false; }
  /// For such a target: rewrites an optimised graph in its ops, and gives `model` its refusals and report.
  /// Both ends of one of the model's states may become integers; other inputs and outputs keep their types.
  virtual void to_fixed_point(Graph& /*graph*/, const CompileOptions& /*options*/,
                              CompiledModel& /*model*/) const {}
  /// Whether the command's kernel can be part of a band.
  [[nodiscard]] virtual bool runs_by_rows(const Command& /*command*/) const { return false; }
};

}  // namespace sluice
