#pragma once

#include "ir/Module.h"

namespace plait {

class Rule;

struct AttributeDef {
  /// How the attribute follows when the axes of the operands are permuted.
  enum class Role : uint8_t {
    Plain,
    /// One axis, or a list of them, counted from zero.
    Axis,
    /// A list with one entry per axis.
    PerAxis,
  };

  StringRef name;
  Role role = Role::Plain;
  /// The value when the attribute is left out. Without one it is required.
  std::optional<Attribute> fallback = std::nullopt;
};

/// All there is to a graph operator. Its result types, its lowering, its
/// folding and its interpretation all come from `define`.
struct OpDef {
  enum class Kind : uint8_t {
    /// Each result element comes from the operands' elements at its position,
    /// with NumPy's broadcasting.
    Elementwise,
    /// Permuting the axes of every operand of the result's rank, and the
    /// attributes by their roles, permutes those of the results.
    Permutable,
    /// The result is the operand's memory under another shape.
    View,
    Other,
  };

  StringRef name;
  Kind kind;
  unsigned minOperands, maxOperands;
  std::vector<AttributeDef> attributes;
  /// Checks the operands and attributes, and writes the blocks. Only control
  /// nodes lack it.
  std::function<void(Rule &)> define;
};

ArrayRef<OpDef> allOps();
const OpDef *findOp(StringRef name);

/// The unscheduled kernel that computes `op`, in the caller's symbols. Throws
/// if the operands or attributes are wrong. Conditions on symbols that only
/// the running program can check become the kernel's requirements.
Kernel defineOp(const OpDef &op, ArrayRef<Type> operands,
                const Attributes &attributes, const Location &location);

/// What each symbol of `callee` is in the caller's symbols, and the conditions
/// on those that a call must check: its requirements, and whatever is not
/// provable of its operands' shapes. Throws if the call can never fit.
struct CallBinding {
  Substitution symbols;
  std::map<std::string, Expr> scalars;
  std::vector<Requirement> requirements;
};
CallBinding bindCall(const Kernel &callee, ArrayRef<Type> operands,
                     const Attributes &attributes, const Location &location);

/// The kernel that an operator or a kernel call amounts to, in the caller's
/// symbols and with its scalars filled in.
Kernel kernelOf(const Node &node, const Module &module);

/// The result types of an operator or call. Throws if the node is invalid.
std::vector<Type> inferTypes(const Node &node, const Module &module);

} // namespace plait
