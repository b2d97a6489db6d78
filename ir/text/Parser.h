#pragma once

#include "ir/Module.h"
#include "ir/text/Lexer.h"

// What the files of the parser share. Everyone else uses `parseModule`.

namespace plait {

/// The names that an expression may use.
class Scope {
public:
  Scope() = default;
  static Scope inside(const Scope &outer) {
    Scope scope;
    scope.outer = &outer;
    return scope;
  }
  /// Where symbols are introduced by their use, every name is a variable.
  static Scope open() {
    Scope scope;
    scope.isOpen = true;
    return scope;
  }

  void addVariable(StringRef name);
  void addScalar(StringRef name, DType dtype);
  void addBuffer(const Buffer &buffer);
  std::optional<Expr> findValue(StringRef name) const;
  std::optional<DType> findBuffer(StringRef name) const;

private:
  const Scope *outer = nullptr;
  bool isOpen = false;
  llvm::StringMap<Expr> values;
  llvm::StringMap<DType> buffers;
};

/// A number, `inf` or `nan` with its sign, or `true` or `false`.
struct Literal {
  Location location;
  std::string text;
  /// The type that it has where nothing else decides.
  DType natural;

  /// Throws if `dtype` cannot hold it.
  Scalar as(DType dtype) const;
};

/// How many tokens the literal at the cursor has, or 0 if there is none.
unsigned literalLength(const Lexer &lexer);
Literal parseLiteral(Lexer &lexer);

/// Parses an expression. If only literals decide its type, it gets `wanted`.
Expr parseExpr(Lexer &lexer, const Scope &scope,
               std::optional<DType> wanted = std::nullopt);
Expr parseCondition(Lexer &lexer, const Scope &scope);
Index parseIndex(Lexer &lexer, const Scope &scope);
/// `a < b`, or another ordering of two indices.
Index parseGuard(Lexer &lexer, const Scope &scope);
/// `X[i, j]`, as a load.
Expr parseLoad(Lexer &lexer, const Scope &scope);

DType parseDType(Lexer &lexer);
Type parseType(Lexer &lexer, const Scope &scope);
Attribute parseAttribute(Lexer &lexer, const Scope &scope);
/// `from("node" Conv, ...)`, if it is there.
std::vector<Location::Node> parseSourceNodes(Lexer &lexer);

/// These start after the keyword, which is at `location`.
void parseVersion(Lexer &lexer, const Location &location);
Script parseScript(Lexer &lexer, const Location &location);

/// These start after the item's name.
std::vector<Step> parseSteps(Lexer &lexer);
Reducer parseReducer(Lexer &lexer);
Kernel parseKernel(Lexer &lexer, const llvm::StringMap<ReducerRef> &reducers);

/// Parses functions. Their bodies wait until the whole module is declared,
/// since a call's result types come from its callee.
class FuncParser {
public:
  FuncParser(Module &module, const llvm::StringMap<Value *> &constants)
      : module(module), constants(constants) {}

  /// Parses the signature that follows the name, and skips the body.
  void declare(Lexer &lexer, Func &func);
  void parseBodies();

private:
  class BodyParser;
  struct Declared {
    Func &func;
    Lexer body;
    std::vector<Type> resultTypes;
    bool isStarted = false;
    /// The longest chain of calls from here, or 0 until the body is parsed.
    unsigned height = 0;
  };

  /// Parses the body unless that is done, and returns the height. `depth`
  /// callers wait for it, the last of them at `call`.
  unsigned define(Declared &declared, const Location &call, unsigned depth);

  Module &module;
  const llvm::StringMap<Value *> &constants;
  llvm::StringMap<Declared> funcs;
};

} // namespace plait
