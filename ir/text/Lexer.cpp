#include "ir/text/Lexer.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {

static constexpr StringRef byteOrderMark = "\xEF\xBB\xBF";
static constexpr size_t maxNumberLength = 100;
static constexpr size_t maxShownLength = 40;

static bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

static size_t skip(StringRef text, size_t offset, bool (*matches)(char)) {
  while (offset < text.size() && matches(text[offset]))
    ++offset;
  return offset;
}

static size_t skipBlanksAndComments(StringRef text, size_t offset) {
  while (true) {
    offset = skip(text, offset, llvm::isSpace);
    if (!text.substr(offset).starts_with("//"))
      return offset;
    offset = std::min(text.find_first_of("\n\r", offset), text.size());
  }
}

/// The length of the symbol that `text` starts with, or 0.
static size_t symbolLength(StringRef text) {
  for (StringRef pair : {"->", "==", "!=", "<=", ">=", "&&", "||"})
    if (text.starts_with(pair))
      return 2;
  return StringRef("()[]{},;:.=+-*/%<>!^@").contains(text.front()) ? 1 : 0;
}

/// The length of the escape that `text` starts with, or 0 if it is malformed.
static size_t escapeLength(StringRef text) {
  if (text.starts_with("\\\\") || text.starts_with("\\\""))
    return 2;
  bool isByte =
      text.size() > 2 && llvm::isHexDigit(text[1]) && llvm::isHexDigit(text[2]);
  return isByte ? 3 : 0;
}

std::string Token::name() const {
  if (kind != Kind::String)
    return text.str();
  std::string result;
  for (StringRef rest = text.drop_front().drop_back(); !rest.empty();) {
    size_t length = rest.front() == '\\' ? escapeLength(rest) : 1;
    result += length == 3 ? char(llvm::hexFromNibbles(rest[1], rest[2]))
                          : rest[length - 1];
    rest = rest.drop_front(length);
  }
  return result;
}

Lexer::Lexer(std::shared_ptr<const SourceFile> file) : source(std::move(file)) {
  bool hasMark = StringRef(source->text).starts_with(byteOrderMark);
  current = scan(hasMark ? byteOrderMark.size() : 0);
}

size_t Lexer::endOfNumber(size_t start) const {
  const std::string &text = source->text;
  size_t end = skip(text, start, llvm::isDigit);
  if (text[end] == '.')
    end = skip(text, end + 1, llvm::isDigit);
  if (llvm::toLower(text[end]) == 'e') {
    size_t digits =
        end + (text[end + 1] == '+' || text[end + 1] == '-' ? 2 : 1);
    if (llvm::isDigit(text[digits]))
      end = skip(text, digits, llvm::isDigit);
  }
  if (isWordCharacter(text[end]) || text[end] == '.')
    fail({source, start},
         "malformed number; numbers look like 12, 0.5 and 1e-3");
  if (end - start > maxNumberLength)
    fail({source, start}, "a number may have at most {0} characters",
         maxNumberLength);
  return end;
}

size_t Lexer::endOfString(size_t start) const {
  StringRef text = source->text;
  for (size_t offset = start + 1;
       offset < text.size() && text[offset] != '\n';) {
    if (text[offset] == '"')
      return offset + 1;
    size_t length =
        text[offset] == '\\' ? escapeLength(text.substr(offset)) : 1;
    if (length == 0)
      fail({source, offset},
           R"(unknown escape; write \", \\ or two hex digits, as in \0A)");
    offset += length;
  }
  fail({source, start}, "this string has no closing quote on its line");
}

Token Lexer::scan(size_t offset) const {
  StringRef text = source->text;
  size_t start = skipBlanksAndComments(text, offset);
  if (start == text.size())
    return {Token::Kind::End, "", offset};

  char first = text[start];
  if (llvm::isDigit(first)) {
    StringRef number = text.slice(start, endOfNumber(start));
    bool isWhole = llvm::all_of(number, llvm::isDigit);
    return {isWhole ? Token::Kind::Integer : Token::Kind::Float, number, start};
  }
  if (isWordCharacter(first))
    return {Token::Kind::Word,
            text.slice(start, skip(text, start, isWordCharacter)), start};
  if (first == '"')
    return {Token::Kind::String, text.slice(start, endOfString(start)), start};
  if (size_t length = symbolLength(text.substr(start)))
    return {Token::Kind::Symbol, text.substr(start, length), start};
  if (llvm::isPrint(first))
    fail({source, start}, "unexpected character '{0}'", first);
  fail({source, start},
       "unexpected byte 0x{0}; a name that is no identifier goes in quotes",
       llvm::toHex(text.substr(start, 1)));
}

Token Lexer::lookAhead(unsigned distance) const {
  Token token = current;
  while (distance--)
    token = scan(token.offset + token.text.size());
  return token;
}

Token Lexer::take() { return std::exchange(current, lookAhead()); }

bool Lexer::accept(StringRef spelling) {
  if (!at(spelling))
    return false;
  take();
  return true;
}

void Lexer::expect(StringRef spelling) {
  if (!accept(spelling))
    expected(format("'{0}'", spelling));
}

std::string Lexer::name(StringRef what) {
  if (!current.isName())
    expected(what);
  return take().name();
}

std::string Lexer::string(StringRef what) {
  if (current.kind != Token::Kind::String)
    expected(what);
  return take().name();
}

int64_t Lexer::integer(StringRef what) {
  int64_t value = 0;
  if (current.kind != Token::Kind::Integer ||
      current.text.getAsInteger(10, value))
    expected(what);
  take();
  return value;
}

std::string Lexer::global(StringRef what) {
  if (!accept("@"))
    expected(format("{0}, which starts with '@'", what));
  if (at(R"("")"))
    fail(location(), "a name after '@' may not be empty");
  return name(what);
}

void Lexer::separated(function_ref<void()> item) {
  do
    item();
  while (accept(","));
}

void Lexer::list(StringRef open, StringRef close, function_ref<void()> item) {
  expect(open);
  if (!at(close))
    separated(item);
  if (!accept(close))
    expected(format("',' or '{0}'", close));
}

void Lexer::expected(StringRef what) const {
  if (atEnd())
    fail(location(), "expected {0}, found the end of the file", what);
  fail(location(), "expected {0}, found '{1}{2}'", what,
       current.text.take_front(maxShownLength),
       current.text.size() > maxShownLength ? "..." : "");
}

void Lexer::Nesting::deepen() {
  if (lexer.depth == maxNesting)
    fail(lexer.location(),
         "loops, branches and brackets nest more than {0} levels deep",
         maxNesting);
  ++lexer.depth;
  ++levels;
}

} // namespace plait
