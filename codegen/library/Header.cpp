#include "codegen/Program.h"

#include "llvm/ADT/StringExtras.h"

namespace plait {
namespace {

constexpr unsigned char abiText[] = {
#include "Abi.h.inc"
};

/// Escapes, as `\XX`, what could end or nest a comment, join its lines through
/// a trigraph, or be taken for another encoding.
std::string asComment(StringRef text) {
  std::string result;
  char previous = 0;
  for (char next : text) {
    bool isRisky = !llvm::isPrint(next) || (previous == '*' && next == '/') ||
                   (previous == '/' && next == '*') ||
                   (previous == '?' && next == '?');
    result += isRisky ? "\\" + llvm::toHex(StringRef(&next, 1))
                      : std::string(1, next);
    previous = next;
  }
  return result;
}

void describe(llvm::raw_ostream &os, StringRef array, ArrayRef<Port> ports) {
  for (auto [position, port] : llvm::enumerate(ports))
    os << format("   {0}[{1}] is {2}: {3}, with dtype {4}.\n", array, position,
                 asComment(quoted(port.name)), asComment(typeOf(port)),
                 static_cast<int>(port.dtype));
}

} // namespace

std::string headerFor(const Program &program, StringRef prefix) {
  const Variant &first = *program.variants.front();
  size_t states = first.description.states;
  ArrayRef<Port> inputs = ArrayRef(first.description.inputs).drop_back(states);
  ArrayRef<Port> outputs =
      ArrayRef(first.description.outputs).drop_back(states);
  std::vector<StringRef> cpus;
  cpus.reserve(program.variants.size());
  for (const auto &variant : program.variants)
    cpus.emplace_back(variant->target.cpu);
  std::string text;
  llvm::raw_string_ostream os(text);
  os << format("/* A model that plait compiled for {0}: {1}.\n\n",
               first.target.triple, llvm::join(cpus, ", "));
  describe(os, "inputs", inputs);
  describe(os, "outputs", outputs);
  os << format(R"(*/
#ifndef PLAIT_MODEL_{0}
#define PLAIT_MODEL_{0}

{1}
#ifdef __cplusplus
extern "C" {{
#endif

enum {{ {0}_input_count = {2}, {0}_output_count = {3} };

/* The threads and the memory for one call at a time. Contexts are independent
   and share the weights. */
typedef struct {0}_context {0}_context;

/* Of the CPUs above, the one whose code runs on this machine, or null. */
const char *{0}_cpu(void);

/* 0 threads stands for all cores. Returns null if the count is negative or
   memory is short. */
{0}_context *{0}_create(int threads);

/* Returns 0 on success. An output may not overlap an input or another output. */
int {0}_run({0}_context *, const plait_input *inputs, plait_output *outputs);

/* Why the latest call failed. The text is valid until the next call. */
const char *{0}_error(const {0}_context *);

/* Returns the state, if the model has any, to what the first call sees. */
void {0}_reset({0}_context *);

void {0}_destroy({0}_context *);

#ifdef __cplusplus
}
#endif

#endif
)",
               prefix, llvm::toStringRef(ArrayRef(abiText)), inputs.size(),
               outputs.size());
  return text;
}

} // namespace plait
