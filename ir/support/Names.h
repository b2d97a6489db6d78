#pragma once

#include "ir/support/Error.h"

#include "llvm/ADT/StringMap.h"

namespace plait {

/// Hands out names that differ from each other and from those reserved.
class NameSet {
public:
  /// Marks `name` as taken. Returns false if it already was.
  bool reserve(StringRef name) {
    return nextSuffix.try_emplace(name, 1).second;
  }
  bool contains(StringRef name) const { return nextSuffix.contains(name); }
  /// Takes `hint` if it is free, else the first free `hint_1`, `hint_2`, ...
  std::string fresh(StringRef hint);

private:
  llvm::StringMap<unsigned> nextSuffix;
};

/// Whether `name` matches `[A-Za-z_][A-Za-z0-9_]*`.
bool isIdentifier(StringRef name);

/// The identifier that is closest to `name`.
std::string toIdentifier(StringRef name);

/// `name` in double quotes, with quotes, backslashes and control characters
/// escaped as `\"`, `\\` and `\XX`.
std::string quoted(StringRef name);

/// `name` itself if it is an identifier, else `quoted(name)`.
std::string spelled(StringRef name);

} // namespace plait
