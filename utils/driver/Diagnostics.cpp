#include "utils/driver/Diagnostics.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {
namespace {

constexpr StringRef marker = "expected-error";

struct Expectation {
  Location comment;
  int64_t line;
  StringRef text;

  bool matches(const Error &error) const {
    return StringRef(error.message).contains(text) &&
           (!error.location.file ||
            error.location.lineAndColumn().first == line);
  }
};

std::optional<Expectation>
findExpectation(const std::shared_ptr<const SourceFile> &source) {
  StringRef text = source->text;
  size_t offset = text.find(marker);
  if (offset == StringRef::npos)
    return std::nullopt;
  if (size_t next = text.find(marker, offset + 1); next != StringRef::npos)
    fail({source, next}, "only the first error is reported, so a second "
                         "cannot be expected; use --split-input-file");

  Location comment{source, offset};
  StringRef rest = text.substr(offset + marker.size()).split('\n').first.trim();
  int32_t distance = 0;
  bool hasDistance = rest.consume_front("@+") || rest.consume_front("@");
  bool isMalformed = hasDistance && rest.consumeInteger(10, distance);
  rest = rest.ltrim();
  if (isMalformed || !rest.consume_front("{{") || !rest.consume_back("}}") ||
      rest.empty())
    fail(comment, "expected {0}", "'expected-error @+1 {{message}}'");
  return Expectation{comment, int64_t{comment.lineAndColumn().first} + distance,
                     rest};
}

} // namespace

std::vector<std::shared_ptr<const SourceFile>>
splitSource(const SourceFile &source) {
  std::vector<std::shared_ptr<const SourceFile>> parts;
  std::string part;
  size_t lines = 0;
  auto endPart = [&] {
    parts.push_back(
        std::make_shared<SourceFile>(SourceFile{source.name, part}));
    part.assign(lines, '\n');
  };
  for (StringRef line : llvm::split(source.text, '\n')) {
    ++lines;
    if (line.trim() == "// -----" || line.trim() == "# -----")
      endPart();
    else
      part.append(line).push_back('\n');
  }
  endPart();
  return parts;
}

void verifyDiagnostics(const std::shared_ptr<const SourceFile> &source,
                       function_ref<void()> work) {
  std::optional<Expectation> expected = findExpectation(source);
  try {
    work();
  } catch (const Error &error) {
    if (!expected)
      throw;
    if (!expected->matches(error))
      fail(expected->comment, "expected this error on line {0}, but got:\n{1}",
           expected->line, error.what());
    return;
  }
  if (expected)
    fail(expected->comment, "expected this error, but there was none");
}

} // namespace plait
