#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/FormatVariadic.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace plait {

using llvm::ArrayRef;
using llvm::function_ref;
using llvm::StringRef;

/// Formats as `llvm::formatv` does: `format("{0} of {1}", part, whole)`.
template <typename... Args>
std::string format(const char *pattern, Args &&...args) {
  return llvm::formatv(pattern, std::forward<Args>(args)...).str();
}

struct SourceFile {
  std::string name;
  std::string text;
};

/// Where something came from: a position in a text, nodes of an imported
/// model, or both. Locations take no part in structural equality.
struct Location {
  struct Node {
    std::string name;
    std::string type;
    bool operator==(const Node &) const = default;
  };

  std::shared_ptr<const SourceFile> file;
  size_t offset = 0;
  std::vector<Node> nodes;

  bool isKnown() const { return file || !nodes.empty(); }
  /// The one-based line and column of a text position.
  std::pair<unsigned, unsigned> lineAndColumn() const;
  /// `file:line:col`, or `node 'name' (Type)`, or nothing.
  std::string str() const;
  /// Adds the nodes of `other`, and takes its position if this has none.
  void merge(const Location &other);
};

/// The one exception type: something is wrong with what the user gave.
class Error : public std::runtime_error {
public:
  enum class Kind : uint8_t { Invalid, Unsupported };

  Error(Location location, std::string message, Kind kind = Kind::Invalid);

  /// This error, placed at `fallback` if it has no location of its own.
  Error at(const Location &fallback) const;

  Location location;
  /// The bare message. `what()` adds the place, `error:` and a caret.
  std::string message;
  Kind kind;
};

/// Refuses invalid input.
template <typename... Args>
[[noreturn]] void fail(const Location &location, const char *pattern,
                       Args &&...args) {
  throw Error(location, format(pattern, std::forward<Args>(args)...));
}

/// Refuses input that is valid but that plait does not handle.
template <typename... Args>
[[noreturn]] void unsupported(const Location &location, const char *pattern,
                              Args &&...args) {
  throw Error(location, format(pattern, std::forward<Args>(args)...),
              Error::Kind::Unsupported);
}

} // namespace plait
