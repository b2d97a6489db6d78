#include "codegen/Allocations.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace plait {
namespace {

/// The stack holds buffers up to the first size, while those that are live stay
/// within the second.
constexpr int64_t largestOnStack = 8 << 10, stackBudget = 32 << 10;
constexpr int64_t mostLanes = 256;

class AllocationPlanner {
public:
  Allocations run(const Kernel &kernel) {
    visit(kernel.body);
    return std::move(plan);
  }

private:
  void visit(const Body &body) {
    size_t outer = live.size();
    for (const Stmt &stmt : body) {
      checkForm(stmt);
      forEachExpr(stmt, [&](const Expr &root) {
        root.walk([&](const Expr &expr) {
          if (const Access *access = expr.asLoad())
            noteAccess(*access);
        });
      });
      if (const auto *alloc = stmt.as<Alloc>()) {
        declare(alloc->buffer, outer);
      } else if (const auto *store = stmt.as<Store>()) {
        noteAccess(store->target);
      } else if (const auto *loop = stmt.as<For>()) {
        llvm::SaveAndRestore restoreVector(
            vectorLoop, loop->kind == LoopKind::Vectorized ? loop : vectorLoop);
        llvm::SaveAndRestore restoreParallel(
            isParallel, isParallel || loop->kind == LoopKind::Parallel);
        visit(loop->body);
      } else if (const auto *branch = stmt.as<If>()) {
        visit(branch->thenBody);
        visit(branch->elseBody);
      } else if (const auto *repeat = stmt.as<While>()) {
        visit(repeat->body);
      }
    }
    live.resize(outer);
  }

  void checkForm(const Stmt &stmt) const {
    auto refuse = [&](StringRef what) {
      fail(stmt.location(), "a lowered kernel cannot hold {0}", what);
    };
    if (stmt.as<Block>())
      refuse("a block");
    if (vectorLoop && (stmt.as<Alloc>() || stmt.as<While>()))
      refuse("an 'alloc' or a 'while' in a vectorized loop");
    const auto *loop = stmt.as<For>();
    if (!loop)
      return;
    if (loop->kind == LoopKind::Unrolled)
      refuse("an unrolled loop");
    if (isParallel && loop->kind == LoopKind::Parallel)
      refuse("a parallel loop in another");
    if (vectorLoop && loop->kind != LoopKind::Serial)
      refuse("a parallel or vectorized loop in a vectorized one");
    if (vectorLoop && loop->extent.uses(vectorLoop->var))
      refuse("a loop whose extent varies with the lane");
    if (int64_t lanes = loop->extent.asConstant().value_or(0);
        loop->kind == LoopKind::Vectorized && (lanes < 1 || lanes > mostLanes))
      refuse(format("a vectorized loop whose extent is not a constant from 1 "
                    "to {0}",
                    mostLanes));
  }

  /// The buffers from `outer` on belong to the current body.
  void declare(const Buffer &buffer, size_t outer) {
    // Unrolling repeats a declaration, which ends the life of the earlier one.
    live.erase(std::remove_if(live.begin() + outer, live.end(),
                              [&](const auto &entry) {
                                return entry.first == buffer.name;
                              }),
               live.end());
    plan.list.push_back(place(buffer.type));
    live.emplace_back(buffer.name, plan.list.size() - 1);
  }

  Allocation place(const Type &type) {
    Allocation::Kind kind = isParallel ? Allocation::Kind::ThreadScratch
                                       : Allocation::Kind::SharedScratch;
    int64_t stackBytes = 0;
    std::set<size_t> taken;
    for (const auto &[name, position] : live) {
      const Allocation &other = plan.list[position];
      if (other.kind == Allocation::Kind::Stack)
        stackBytes += *other.type.bytes().asConstant();
      else if (other.kind == kind)
        taken.insert(other.slot);
    }
    Index bytes = type.bytes();
    if (int64_t size = bytes.asConstant().value_or(0);
        size > 0 && size <= std::min(largestOnStack, stackBudget - stackBytes))
      return {Allocation::Kind::Stack, type, 0, /*isTile=*/true};

    auto &slots = isParallel ? plan.threadSlots : plan.sharedSlots;
    size_t slot = 0;
    while (taken.contains(slot))
      ++slot;
    slots.resize(std::max(slots.size(), slot + 1));
    if (!llvm::is_contained(slots[slot], bytes))
      slots[slot].push_back(bytes);
    return {kind, type, slot};
  }

  void noteAccess(const Access &access) {
    auto found = llvm::find_if(llvm::reverse(live), [&](const auto &entry) {
      return entry.first == access.buffer;
    });
    if (found == live.rend() || access.indices.empty() ||
        plan.list[found->second].kind != Allocation::Kind::Stack)
      return;
    Allocation &allocation = plan.list[found->second];
    for (const Index &index : access.indices) {
      VarSet vars = index.vars();
      if (vectorLoop)
        vars.erase(vectorLoop->var);
      allocation.isTile &= vars.empty() && !index.dependsOnData();
    }
    // A partial vector at the end of a row must not reach into the next row, or
    // the two could not be separate registers.
    if (vectorLoop &&
        access.indices.back().coefficientOf(vectorLoop->var) == Index(1)) {
      Type padded = allocation.type;
      padded.shape.back() =
          ceilDiv(padded.shape.back(), vectorLoop->extent) * vectorLoop->extent;
      if (*padded.bytes().asConstant() <= largestOnStack)
        allocation.type = std::move(padded);
    }
  }

  Allocations plan;
  /// The name and the position of each buffer in scope, innermost last.
  std::vector<std::pair<std::string, size_t>> live;
  const For *vectorLoop = nullptr;
  bool isParallel = false;
};

} // namespace

Allocations planAllocations(const Kernel &kernel) {
  return AllocationPlanner().run(kernel);
}

} // namespace plait
