#include "ir/text/ScheduleFile.h"

#include "ir/text/Parser.h"
#include "ir/text/Printer.h"
#include "ir/text/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {
namespace {

class FileParser {
public:
  explicit FileParser(std::shared_ptr<const SourceFile> source)
      : lexer(std::move(source)) {}

  ScheduleFile parse() {
    if (Location location = lexer.location(); lexer.accept("version"))
      parseVersion(lexer, location);
    if (lexer.accept("tuned"))
      header(file.tunedFor.emplace());
    while (!lexer.atEnd()) {
      Location location = lexer.location();
      if (lexer.accept("plan"))
        plan();
      else if (lexer.accept("schedule"))
        script(location);
      else
        lexer.expected("'plan' or 'schedule', since a schedule file holds no "
                       "functions or kernels");
    }
    return std::move(file);
  }

private:
  void header(TunedFor &tuned) {
    lexer.expect("cpu");
    tuned.cpu = lexer.string("the name of a CPU, in quotes");
    lexer.expect("threads");
    tuned.threads = lexer.integer("a number of threads");
    tuned.precise = lexer.accept("precise");
    if (lexer.accept("shuffle")) {
      if (lexer.peek().text.getAsInteger(10, tuned.shuffle.emplace()))
        lexer.expected("a seed");
      lexer.take();
    }
    lexer.expect("inputs");
    tuned.inputs = lexer.string("the model's inputs, in quotes");
  }

  std::pair<std::string, int64_t> answer() {
    std::string name = lexer.name("the name of a choice");
    lexer.expect("=");
    return {name, lexer.integer("a number")};
  }

  void plan() {
    lexer.expect("{");
    while (!lexer.accept("}")) {
      Location location = lexer.location();
      std::string site = lexer.string("the name of a node in quotes, or '}'");
      auto [name, value] = answer();
      if (!questions.emplace(site, name).second)
        fail(location, "the plan decides {0} of {1} twice", spelled(name),
             quoted(site));
      file.plan.push_back({site, name, value, location});
    }
  }

  void script(const Location &location) {
    if (!lexer.at("@") || !lexer.lookAhead(2).is("hash"))
      return file.scripts.push_back(parseScript(lexer, location));
    HashedScript &entry = file.hashed.emplace_back();
    entry.script = {.target = lexer.global("a kernel"), .location = location};
    lexer.expect("hash");
    entry.hash = lexer.string("the hash of a kernel, in quotes");
    if (!hashes.reserve(entry.hash))
      fail(location, "an earlier script has the hash {0} too",
           quoted(entry.hash));
    entry.script.location.nodes = parseSourceNodes(lexer);
    if (lexer.accept("choices"))
      lexer.list("(", ")", [&] { entry.answers.insert(answer()); });
    entry.script.steps = parseSteps(lexer);
  }

  Lexer lexer;
  ScheduleFile file;
  std::set<std::pair<std::string, std::string>> questions;
  NameSet hashes;
};

void printHeader(const TunedFor &tuned, llvm::raw_ostream &os) {
  os << "tuned cpu " << quoted(tuned.cpu) << " threads " << tuned.threads
     << (tuned.precise ? " precise" : "");
  if (tuned.shuffle)
    os << " shuffle " << *tuned.shuffle;
  os << " inputs " << quoted(tuned.inputs) << '\n';
}

void printHashed(const HashedScript &entry, llvm::raw_ostream &os) {
  os << "schedule @" << spelled(entry.script.target) << " hash "
     << quoted(entry.hash);
  printSourceNodes(entry.script.location, os);
  if (!entry.answers.empty()) {
    os << "\n    choices(";
    llvm::interleaveComma(entry.answers, os, [&](const auto &answer) {
      os << spelled(answer.first) << " = " << answer.second;
    });
    os << ')';
  }
  printSteps(entry.script.steps, os);
}

} // namespace

ScheduleFile parseScheduleFile(std::shared_ptr<const SourceFile> source) {
  return FileParser(std::move(source)).parse();
}

void print(const ScheduleFile &file, llvm::raw_ostream &os) {
  llvm::ListSeparator blankLine("\n");
  if (file.tunedFor)
    printHeader(*file.tunedFor, os << blankLine);
  if (!file.plan.empty()) {
    os << blankLine << "plan {\n";
    for (const PlanEntry &entry : file.plan)
      os << "  " << quoted(entry.site) << ' ' << spelled(entry.name) << " = "
         << entry.answer << '\n';
    os << "}\n";
  }
  for (const HashedScript &entry : file.hashed)
    printHashed(entry, os << blankLine);
  for (const Script &script : file.scripts)
    print(script, os << blankLine);
}

} // namespace plait
