#include "transforms/defaults/Footprint.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace plait::defaults {
namespace {

constexpr double unbounded = 1e18;

/// Measures how far indices move over one tile of a nest.
struct Mover {
  const Nest &nest;
  const Extents &tile;
  const Scenario &scenario;

  double reach(const Index &index) const {
    double total = 0;
    for (const Term &term : index.terms()) {
      double moving = 0, scale = std::abs(term.coefficient);
      for (const Atom &atom : term.factors)
        moving = std::max(moving, reach(atom));
      for (const Atom &atom : term.factors)
        if (moving > 0 && term.factors.size() > 1 && reach(atom) == 0)
          scale *= scenario(Index(atom));
      total += moving * scale;
    }
    return total;
  }

  double reach(const Atom &atom) const {
    if (atom.kind() == Atom::Kind::Data)
      return unbounded;
    if (atom.kind() == Atom::Kind::Var) {
      for (auto [dim, size] : llvm::zip(nest.dims, tile))
        if (dim.var == atom.name())
          return size - 1;
      return 0;
    }
    double lhs = reach(atom.lhs());
    if (atom.kind() == Atom::Kind::Min || atom.kind() == Atom::Kind::Max)
      return std::max(lhs, reach(atom.rhs()));
    double divisor = scenario(atom.rhs());
    if (atom.kind() == Atom::Kind::Mod)
      return lhs == 0 ? 0 : divisor - 1;
    // A tile of whole periods is taken to start at one.
    return std::fmod(lhs + 1, divisor) == 0 ? (lhs + 1) / divisor - 1
                                            : std::ceil(lhs / divisor);
  }

  /// The box is no guide to scattered accesses, but their count is.
  double count(const Operand &operand) const {
    double points = 1;
    for (auto [dim, size] : llvm::zip(nest.dims, tile))
      points *= operand.uses(dim) ? size : 1;
    return points;
  }
};

struct Box {
  const Type *type;
  std::vector<double> low, high;
  double accesses = 0;

  void include(const Operand &operand, const Mover &mover) {
    type = &operand.type;
    low.resize(type->rank(), unbounded);
    high.resize(type->rank(), -unbounded);
    for (auto [index, first, last] :
         llvm::zip(operand.access.indices, low, high)) {
      double offset = index.constantTerm();
      first = std::min(first, offset);
      last = std::max(last, offset + mover.reach(index));
    }
    accesses += mover.count(operand);
  }

  int64_t extent(size_t dim, const Scenario &scenario) const {
    return std::min<double>(high[dim] - low[dim] + 1,
                            scenario(type->shape[dim]));
  }
};

} // namespace

double pointsOf(const Extents &extents) {
  double points = 1;
  for (int64_t extent : extents)
    points *= extent;
  return points;
}

std::optional<size_t> findBatched(ArrayRef<const Nest *> nests) {
  for (size_t position = nests.size() - 1; position-- > 0;)
    if (nests[position]->hasBatch())
      return position;
  return std::nullopt;
}

Footprint footprintOf(ArrayRef<const Nest *> nests, Extents tile,
                      const Scenario &scenario, std::optional<size_t> batched) {
  Footprint result{std::vector<Extents>(nests.size())};
  llvm::StringMap<Box> boxes;
  for (size_t position = nests.size(); position-- > 0;) {
    const Nest &nest = *nests[position];
    bool isLast = position + 1 == nests.size();
    if (!isLast)
      tile = extentsOf(nest, scenario);
    for (const Operand &operand : nest.operands) {
      auto needed = boxes.find(operand.access.buffer);
      if (isLast || operand.role != Operand::Role::Result ||
          needed == boxes.end())
        continue;
      for (auto [dim, size] : llvm::zip(nest.dims, tile))
        if (std::optional<size_t> along = operand.dimensionOf(dim))
          size = std::min(size, needed->second.extent(*along, scenario));
    }
    for (size_t dim = 0; position == batched && dim < tile.size(); ++dim)
      tile[dim] = nest.isBatch(dim) ? 1 : tile[dim];
    for (const Operand &operand : nest.operands)
      boxes[operand.access.buffer].include(operand, {nest, tile, scenario});
    result.tiles[position] = tile;
  }
  for (const auto &[name, box] : boxes) {
    double elements = 1;
    for (size_t dim = 0; dim < box.low.size(); ++dim)
      elements *= box.extent(dim, scenario);
    result.boxes[name] = elements;
    result.bytes[name] =
        std::min(elements, box.accesses) * bytesOf(box.type->dtype);
  }
  return result;
}

} // namespace plait::defaults
