#pragma once

#include "ir/loop/Stmt.h"
#include "ir/support/Names.h"

namespace plait {

struct ScalarParameter {
  std::string name;
  DType dtype;
  bool operator==(const ScalarParameter &) const = default;
};

/// A condition on symbols that the kernel assumes and each call checks.
struct Requirement {
  Expr condition;
  std::string message;
};

/// A function of the loop level. Copies are cheap and independent.
struct Kernel {
  /// How far the pipeline has taken it. In a `Lowered` kernel only types and
  /// scopes are verified.
  enum class Stage : uint8_t { Unscheduled, Scheduled, Lowered };

  std::string name;
  Stage stage = Stage::Unscheduled;
  /// A dimension of an input that is a bare name binds that symbol.
  std::vector<Buffer> inputs, outputs;
  /// The other symbols. A call gives each as an attribute.
  std::vector<std::string> sizes;
  /// Values that a call gives as attributes.
  std::vector<ScalarParameter> scalars;
  std::vector<Requirement> requirements;
  Body body;
  Location location;

  /// Those that inputs bind, in order of appearance, and then `sizes`.
  std::vector<std::string> symbols() const;
  /// Sets `sizes` to the symbols that are used but that no input binds.
  void declareFreeSymbols();

  /// The parameter or allocation of that name, or null.
  const Buffer *findBuffer(StringRef buffer) const;
  bool isInput(StringRef buffer) const;
  bool isOutput(StringRef buffer) const;
  /// Every name in use: symbols, scalars, buffers, loops, blocks and axes.
  NameSet names() const;
};

} // namespace plait
