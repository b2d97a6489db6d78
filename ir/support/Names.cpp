#include "ir/support/Names.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

std::string NameSet::fresh(StringRef hint) {
  auto [entry, isNew] = nextSuffix.try_emplace(hint, 1);
  if (isNew)
    return hint.str();
  // An entry keeps its address when the map grows.
  unsigned &suffix = entry->second;
  while (true) {
    std::string name = hint.str() + '_' + std::to_string(suffix++);
    if (reserve(name))
      return name;
  }
}

static bool isIdentifierCharacter(char c) {
  return llvm::isAlnum(c) || c == '_';
}

bool isIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name, isIdentifierCharacter);
}

std::string toIdentifier(StringRef name) {
  std::string result = name.empty() || llvm::isDigit(name.front()) ? "_" : "";
  for (char c : name)
    result += isIdentifierCharacter(c) ? c : '_';
  return result;
}

std::string quoted(StringRef name) {
  std::string result = "\"";
  for (char c : name) {
    if (c == '"' || c == '\\')
      result += {'\\', c};
    else if (uint8_t(c) < ' ' || c == '\x7F')
      result += {'\\', llvm::hexdigit(c >> 4), llvm::hexdigit(c & 0xF)};
    else
      result += c;
  }
  return result + '"';
}

std::string spelled(StringRef name) {
  bool isLiteral =
      name == "inf" || name == "nan" || name == "true" || name == "false";
  return isIdentifier(name) && !isLiteral ? name.str() : quoted(name);
}

} // namespace plait
