#include "transforms/graph/Layout.h"

#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/STLExtras.h"

namespace plait {
namespace {

/// Parts that follow each other both in the tensor and in memory.
struct Run {
  int64_t firstPart;
  Index length;
};

std::vector<Run> findRuns(ArrayRef<int64_t> parts, const Shape &lengths) {
  std::vector<Run> runs;
  size_t next = 0;
  for (size_t part : parts) {
    if (lengths[part] == 1)
      continue;
    while (next < lengths.size() && lengths[next] == 1)
      ++next;
    if (runs.empty() || part != next)
      runs.push_back({static_cast<int64_t>(part), 1});
    runs.back().length = runs.back().length * lengths[part];
    next = part + 1;
  }
  return runs;
}

/// What a dimension of a new shape takes of a run.
struct Piece {
  int64_t firstPartOfRun;
  size_t dim;
  Index length;
};

/// Deals out `runs` to the dimensions of `target`, in the tensor's order. A
/// unit dimension lies next to the one before it.
std::optional<std::vector<Piece>> cutRuns(std::vector<Run> runs,
                                          const Shape &target) {
  std::vector<Piece> pieces;
  auto run = runs.begin();
  for (size_t dim = 0; dim < target.size(); ++dim) {
    if (target[dim] == 1)
      pieces.push_back(
          {pieces.empty() ? -1 : pieces.back().firstPartOfRun, dim, 1});
    for (Index missing = target[dim]; missing != 1;) {
      if (run == runs.end() || missing == 0 || run->length == 0)
        return std::nullopt;
      if (std::optional<Index> rest = exactDiv(missing, run->length)) {
        pieces.push_back({run->firstPart, dim, run->length});
        missing = *rest;
        ++run;
      } else if (std::optional<Index> left = exactDiv(run->length, missing)) {
        pieces.push_back({run->firstPart, dim, missing});
        run->length = *left;
        missing = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  if (run != runs.end())
    return std::nullopt;
  return pieces;
}

} // namespace

Layout::Layout(Value *storage)
    : storage(storage), lengths(storage->type.shape) {
  for (int64_t part : identityPermutation(lengths.size()))
    dims.push_back({part});
}

Layout Layout::transposed(ArrayRef<int64_t> permutation) const {
  Layout result = *this;
  result.dims = permuted(dims, permutation);
  return result;
}

std::optional<Layout> Layout::reshaped(const Shape &target) const {
  auto pieces =
      cutRuns(findRuns(partsInOrder(identityPermutation(dims.size())), lengths),
              target);
  if (!pieces)
    return std::nullopt;
  std::vector<int64_t> inMemory = identityPermutation(pieces->size());
  llvm::sort(inMemory, [&](int64_t lhs, int64_t rhs) {
    return std::pair((*pieces)[lhs].firstPartOfRun, lhs) <
           std::pair((*pieces)[rhs].firstPartOfRun, rhs);
  });

  Layout result(storage);
  result.lengths.assign(pieces->size(), 1);
  result.dims.assign(target.size(), {});
  std::vector<int64_t> parts = inversePermutation(inMemory);
  for (auto [piece, part] : llvm::zip(*pieces, parts)) {
    result.lengths[part] = piece.length;
    result.dims[piece.dim].push_back(part);
  }
  return result;
}

Value *Layout::materialize(Builder &builder,
                           ArrayRef<int64_t> permutation) const {
  Shape shape;
  for (int64_t dim : permutation)
    shape.push_back(product(permuted(lengths, dims[dim])));
  if (isFree(permutation))
    return builder.reshape(storage, shape);
  Value *parts = builder.reshape(storage, lengths);
  return builder.reshape(builder.transpose(parts, partsInOrder(permutation)),
                         shape);
}

bool Layout::isFree(ArrayRef<int64_t> permutation) const {
  return movesOnlyUnitDims(lengths, partsInOrder(permutation));
}

std::vector<int64_t> Layout::memoryOrder(bool keepInnermost) const {
  std::vector<int64_t> positions;
  for (const std::vector<int64_t> &parts : dims)
    positions.push_back(*llvm::min_element(parts));
  if (auto last = innermost(); last && keepInnermost)
    positions[last->first] = last->second;
  std::vector<int64_t> order = identityPermutation(dims.size());
  llvm::sort(order, [&](int64_t lhs, int64_t rhs) {
    return positions[lhs] < positions[rhs];
  });
  return order;
}

bool Layout::innermostDominates() const {
  auto last = innermost();
  return last && llvm::all_of(dims[last->first], [&](int64_t part) {
           return typicalSize(lengths[part]) <=
                  typicalSize(lengths[last->second]);
         });
}

std::vector<int64_t> Layout::partsInOrder(ArrayRef<int64_t> permutation) const {
  std::vector<int64_t> parts;
  for (int64_t dim : permutation)
    llvm::append_range(parts, dims[dim]);
  return parts;
}

std::optional<std::pair<int64_t, int64_t>> Layout::innermost() const {
  std::optional<std::pair<int64_t, int64_t>> found;
  for (auto [dim, parts] : llvm::enumerate(dims))
    for (int64_t part : parts)
      if (lengths[part] != 1 && (!found || part > found->second))
        found = {dim, part};
  return found;
}

} // namespace plait
