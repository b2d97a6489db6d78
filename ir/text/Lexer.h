#pragma once

#include "ir/support/Locating.h"

namespace plait {

/// How deeply statements, brackets and calls of functions may nest.
inline constexpr unsigned maxNesting = 256;

struct Token {
  enum class Kind : uint8_t { Word, String, Integer, Float, Symbol, End };

  Kind kind = Kind::End;
  /// The spelling, which for a string includes the quotes.
  StringRef text;
  size_t offset = 0;

  bool isName() const { return kind == Kind::Word || kind == Kind::String; }
  bool isNumber() const { return kind == Kind::Integer || kind == Kind::Float; }
  /// Whether this is that word or symbol. A string never is.
  bool is(StringRef spelling) const { return text == spelling; }
  /// The name that a word or string stands for.
  std::string name() const;
};

/// A cursor over the tokens of a text. No word is reserved: the parser knows a
/// keyword by its place. A copy is an independent cursor.
class Lexer {
public:
  explicit Lexer(std::shared_ptr<const SourceFile> source);

  const Token &peek() const { return current; }
  /// The token `distance` places after the current one.
  Token lookAhead(unsigned distance = 1) const;
  Token take();
  bool at(StringRef spelling) const { return current.is(spelling); }
  bool atEnd() const { return current.kind == Token::Kind::End; }
  /// Takes the current token if it is `spelling`.
  bool accept(StringRef spelling);
  void expect(StringRef spelling);

  /// Each takes one token, or fails saying that it expected `what`.
  std::string name(StringRef what);
  std::string string(StringRef what);
  int64_t integer(StringRef what);
  /// Takes `@name`.
  std::string global(StringRef what);

  /// Parses one or more items with commas between them.
  void separated(function_ref<void()> item);
  /// Parses `open`, any number of items with commas between them, and `close`.
  void list(StringRef open, StringRef close, function_ref<void()> item);

  Location location() const { return locationOf(current); }
  Location locationOf(const Token &token) const {
    return {source, token.offset};
  }
  [[noreturn]] void expected(StringRef what) const;

  /// Counts toward `maxNesting` for as long as it lives.
  class Nesting {
  public:
    explicit Nesting(Lexer &lexer) : lexer(lexer) { deepen(); }
    Nesting(const Nesting &) = delete;
    Nesting &operator=(const Nesting &) = delete;
    ~Nesting() { lexer.depth -= levels; }
    /// Counts one more level.
    void deepen();

  private:
    Lexer &lexer;
    unsigned levels = 0;
  };

private:
  Token scan(size_t offset) const;
  size_t endOfNumber(size_t start) const;
  size_t endOfString(size_t start) const;

  std::shared_ptr<const SourceFile> source;
  Token current;
  unsigned depth = 0;
};

} // namespace plait
