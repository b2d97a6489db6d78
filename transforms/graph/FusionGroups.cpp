#include "transforms/graph/FusionGroups.h"

#include "transforms/graph/GraphUtils.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace plait {
namespace {

using Reading = FusionTraits::Reading;
using Role = FusionTraits::Role;
using Members = llvm::SmallVector<size_t>;

/// Scheduling takes more than linear time in the size of a kernel.
constexpr size_t maxGroupSize = 32;

/// Nodes are known by their positions, and a group by that of its last node.
class Grouper {
public:
  Grouper(ArrayRef<Node *> nodes, ArrayRef<FusionTraits> traits,
          const Constness &constness, const PassContext &context)
      : nodes(nodes), traits(traits), constness(constness), context(context),
        groupOf(nodes.size() + 1, none), memberLists(nodes.size()) {
    for (auto [position, node] : llvm::enumerate(nodes))
      positions[node] = position;
  }

  std::vector<FusionGroup> run() {
    // Later anchors pick first, so a node joins the latest group that it can.
    for (size_t node : llvm::reverse(llvm::seq(nodes.size())))
      if (traits[node].role == Role::Anchor)
        addGroup(findEpilogue(node));
    for (size_t node : llvm::reverse(llvm::seq(nodes.size())))
      if (groupOf[node] == none && !joinUsers(node) &&
          (traits[node].role == Role::Map || traits[node].role == Role::Alone))
        addGroup(node);
    for (size_t node : llvm::reverse(llvm::seq(nodes.size())))
      if (groupOf[node] == node && isWorthChaining(node))
        joinUsers(node);
    return collectGroups();
  }

private:
  static constexpr size_t none = -1;

  /// The terminator and the nodes of other regions stand past the last node,
  /// and are in no group.
  size_t positionOf(const Node *node) const {
    return positions.lookup_or(node, nodes.size());
  }

  void addGroup(ArrayRef<size_t> members) {
    for (size_t member : members)
      groupOf[member] = members.back();
    memberLists[members.back()].assign(members.begin(), members.end());
  }

  /// Whether `node` is free to join the group of `member`.
  bool canJoin(size_t node, size_t member) const {
    return node < nodes.size() && groupOf[node] == none &&
           (traits[node].role == Role::Map ||
            traits[node].role == Role::View) &&
           constness.isConstant(*nodes[node]) ==
               constness.isConstant(*nodes[member]);
  }

  /// The anchor and its epilogue. It visits the anchor's descendants in order,
  /// and may end wherever a single value is live.
  std::vector<size_t> findEpilogue(size_t anchor) const {
    std::vector<size_t> members{anchor};
    std::vector<int64_t> lengths{0};
    std::set<size_t> waiting;
    while (members.size() < maxGroupSize) {
      ArrayRef<Node *> users = nodes[members.back()]->result()->users();
      if (users.size() > maxGroupSize)
        break;
      for (const Node *user : users)
        waiting.insert(positionOf(user));
      size_t next = waiting.extract(waiting.begin()).value();
      if (!canJoin(next, anchor) ||
          !readsOneToOne(next, members, /*isOnlyPath=*/waiting.empty()))
        break;
      members.push_back(next);
      if (waiting.empty() && traits[next].role != Role::View)
        lengths.push_back(members.size() - 1);
    }
    int64_t length =
        lengths.size() == 1
            ? 0
            : context.choose(siteOf(*nodes[anchor]), "epilogue", lengths,
                             preferredLength(members, lengths));
    members.resize(length + 1);
    return members;
  }

  /// The longest epilogue, unless that widens bytes again for one user, which
  /// can do so itself.
  int64_t preferredLength(ArrayRef<size_t> members,
                          ArrayRef<int64_t> lengths) const {
    ArrayRef<Node *> users = nodes[members[lengths.back()]]->result()->users();
    if (users.size() == 1 && !users.front()->isTerminator())
      for (int64_t length : llvm::reverse(lengths))
        if (DType dtype = nodes[members[length]]->result()->type.dtype;
            dtype == DType::U8 || dtype == DType::I8)
          return length;
    return lengths.back();
  }

  /// Elements may move only where no other path bypasses the move, or a later
  /// node would combine two elements of the anchor.
  bool readsOneToOne(size_t node, ArrayRef<size_t> members,
                     bool isOnlyPath) const {
    std::vector<Reading> readings;
    for (auto [operand, reading] :
         llvm::zip(nodes[node]->operands(), traits[node].operands))
      if (operand->producer() &&
          llvm::is_contained(members, positionOf(operand->producer())))
        readings.push_back(reading);
    if (readings == std::vector{Reading::Moved})
      return isOnlyPath;
    return llvm::all_of(readings, [](Reading reading) {
      return reading == Reading::Elementwise;
    });
  }

  /// Adds `node` to the group that holds all its users. A node that ends a
  /// group of its own brings that along.
  bool joinUsers(size_t node) {
    bool isChain = groupOf[node] == node;
    if (!isChain && !canJoin(node, node))
      return false;
    const Value *value = nodes[node]->result();
    size_t group = groupOf[positionOf(value->users().front())];
    Members members = membersOf(node);
    if (group == none ||
        memberLists[group].size() + members.size() > maxGroupSize ||
        traits[group].role == Role::Alone ||
        constness.isConstant(*nodes[node]) !=
            constness.isConstant(*nodes[group]))
      return false;
    // Inlined into an index, a value that loads nothing would turn an access
    // that the running program checks into one that must be proved.
    if (loadsNothing(*nodes[node]) && readsTable(group))
      return false;
    for (const Node *user : value->users())
      if (groupOf[positionOf(user)] != group || readsAsTable(*user, value))
        return false;
    if (!context.choose(siteOf(*nodes[node]), isChain ? "chain" : "prologue",
                        {0, 1}, 1))
      return false;
    for (size_t member : members)
      groupOf[member] = group;
    memberLists[group].append(members);
    return true;
  }

  /// The nodes of the group that ends at `last`, or else that node alone.
  Members membersOf(size_t last) const {
    return groupOf[last] == last ? memberLists[last] : Members{last};
  }

  /// A group gains from staying in its user's cache if it streams no weights of
  /// its own: the statistics of a normalisation, or the scores of attention.
  bool isWorthChaining(size_t last) const {
    return llvm::none_of(membersOf(last), [&](size_t member) {
      const FusionTraits &own = traits[member];
      return own.role == Role::Alone || own.hasWindow ||
             (own.isContraction &&
              llvm::any_of(nodes[member]->operands(), [&](const Value *value) {
                return constness.isConstant(value);
              }));
    });
  }

  static bool loadsNothing(const Node &node) {
    return llvm::all_of(node.operands(), [](const Value *operand) {
      return operand->constant && operand->constant->elements() == 1;
    });
  }

  bool readsTable(size_t group) const {
    return llvm::any_of(membersOf(group), [&](size_t member) {
      return llvm::is_contained(traits[member].operands, Reading::Table);
    });
  }

  bool readsAsTable(const Node &user, const Value *value) const {
    return llvm::any_of(
        llvm::zip(user.operands(), traits[positionOf(&user)].operands),
        [&](const auto &entry) {
          return entry == std::tuple(value, Reading::Table);
        });
  }

  /// Leaves out the views of values from outside, which cost nothing there.
  std::vector<FusionGroup> collectGroups() {
    std::vector<FusionGroup> groups(nodes.size());
    for (auto [position, node] : llvm::enumerate(nodes)) {
      size_t &group = groupOf[position];
      if (traits[position].role == Role::View) {
        const Node *source = node->operand(0)->producer();
        if (!source || groupOf[positionOf(source)] != group)
          group = none;
      }
      if (group != none)
        groups[group].push_back(node);
    }
    llvm::erase(groups, FusionGroup());
    return groups;
  }

  ArrayRef<Node *> nodes;
  ArrayRef<FusionTraits> traits;
  const Constness &constness;
  const PassContext &context;
  llvm::DenseMap<const Node *, size_t> positions;
  std::vector<size_t> groupOf;
  std::vector<Members> memberLists;
};

} // namespace

std::vector<FusionGroup> formFusionGroups(ArrayRef<Node *> nodes,
                                          ArrayRef<FusionTraits> traits,
                                          const Constness &constness,
                                          const PassContext &context) {
  return Grouper(nodes, traits, constness, context).run();
}

} // namespace plait
