#include "ir/support/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

/// The offset of the line that holds `offset`, past any byte order mark.
static size_t startOfLine(StringRef text, size_t offset) {
  if (size_t newline = text.rfind('\n', offset); newline != StringRef::npos)
    return newline + 1;
  constexpr StringRef mark = "\xEF\xBB\xBF";
  return text.starts_with(mark) ? std::min(offset, mark.size()) : 0;
}

/// `text` without anything that a terminal would act on.
static std::string printable(StringRef text) {
  std::string result;
  for (char c : text)
    result += uint8_t(c) < ' ' || c == '\x7F' ? ' ' : c;
  return result;
}

std::pair<unsigned, unsigned> Location::lineAndColumn() const {
  if (!file)
    return {0, 0};
  StringRef before = StringRef(file->text).take_front(offset);
  return {before.count('\n') + 1,
          before.size() - startOfLine(file->text, before.size()) + 1};
}

std::string Location::str() const {
  if (file) {
    auto [line, column] = lineAndColumn();
    return format("{0}:{1}:{2}", file->name, line, column);
  }
  constexpr size_t maxShown = 4;
  std::vector<std::string> parts;
  for (const Node &node : ArrayRef(nodes).take_front(maxShown))
    parts.push_back(
        printable(format("node '{0}' ({1})", node.name, node.type)));
  if (nodes.size() > maxShown)
    parts.push_back(format("and {0} more", nodes.size() - maxShown));
  return llvm::join(parts, ", ");
}

void Location::merge(const Location &other) {
  if (!file) {
    file = other.file;
    offset = other.offset;
  }
  for (const Node &node : other.nodes)
    if (!llvm::is_contained(nodes, node))
      nodes.push_back(node);
}

/// The line of a text position, cut down if it is long, and a caret below it.
static std::string excerpt(StringRef text, size_t offset) {
  constexpr size_t reach = 100;
  offset = std::min(offset, text.size());
  StringRef before = text.slice(startOfLine(text, offset), offset);
  StringRef after = text.substr(offset).split('\n').first.rtrim('\r');
  std::string left =
      (before.size() > reach ? "..." : "") + printable(before.take_back(reach));
  std::string right =
      printable(after.take_front(reach)) + (after.size() > reach ? "..." : "");
  // A UTF-8 continuation byte takes no room.
  size_t width =
      llvm::count_if(left, [](char c) { return (c & 0xC0) != 0x80; });
  return left + right + '\n' + std::string(width, ' ') + '^';
}

static std::string render(const Location &location, StringRef message) {
  std::string text = location.isKnown() ? location.str() + ": " : "";
  text += "error: ";
  llvm::ListSeparator newline("\n");
  for (StringRef line : llvm::split(message, '\n'))
    text += StringRef(newline).str() + printable(line);
  if (location.file)
    text += '\n' + excerpt(location.file->text, location.offset);
  return text;
}

Error::Error(Location location, std::string message, Kind kind)
    : std::runtime_error(render(location, message)),
      location(std::move(location)), message(std::move(message)), kind(kind) {}

Error Error::at(const Location &fallback) const {
  return location.isKnown() ? *this : Error(fallback, message, kind);
}

} // namespace plait
