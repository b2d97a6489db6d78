// The targets of libFuzzer, of which `--target=NAME` picks one. Any input may
// be refused with an `Error`. Whatever else goes wrong is a finding.

#include "frontend/Import.h"
#include "ir/Structural.h"
#include "ir/interp/Interpreter.h"
#include "ir/text/Text.h"
#include "ir/verify/Verifier.h"
#include "transforms/Passes.h"
#include "utils/driver/Npy.h"
#include "utils/driver/Zip.h"

#include <cstring>

using namespace plait;

namespace {

/// Weights files and external data are looked up here, and are never found.
constexpr char noFolder[] = "/dev/null";

void require(bool holds, StringRef what) {
  if (holds)
    return;
  llvm::errs() << "finding: " << what << "\n";
  std::abort();
}

std::shared_ptr<const SourceFile> sourceOf(StringRef text) {
  return std::make_shared<SourceFile>(SourceFile{"input", text.str()});
}

/// Spares the fuzzer the arithmetic on large constants.
std::vector<Tensor> evaluateToZeros(Module &module) {
  std::vector<Tensor> results;
  for (const Value *result : module.entry().body.results())
    results.push_back(
        Tensor::allocate(result->type.dtype, *result->type.staticShape()));
  return results;
}

const PassContext context = {.target = {.features = "+avx2,+fma",
                                        .vectorBytes = 32,
                                        .vectorRegisters = 16,
                                        .l1Bytes = 32 << 10,
                                        .l2Bytes = 256 << 10,
                                        .threads = 2},
                             .evaluator = evaluateToZeros};

/// Runs what has no reason to throw.
void requireSuccess(function_ref<void()> work) {
  try {
    work();
  } catch (const Error &error) {
    require(false, error.what());
  }
}

void lower(Module &module) {
  for (const Pass *pass : pipelineTo(Stage::Lowered)) {
    pass->run(module, context);
    if (pass->run == scheduleKernels)
      requireSuccess([&] { verify(module); });
  }
}

void checkRoundTrip(const Module &module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(module, os);
  if (StringRef(text).contains("= elided"))
    return;
  requireSuccess([&] {
    // A NaN loses its sign in a text, so such a module may change.
    std::unique_ptr<Module> parsed = parseModule(sourceOf(text), noFolder);
    require(structurallyEqual(*parsed, module) ||
                StringRef(text).contains("nan"),
            "printing changes the module");
  });
}

void fuzzText(StringRef text) {
  std::unique_ptr<Module> module = parseModule(sourceOf(text), noFolder);
  verify(*module);
  checkRoundTrip(*module);
  lower(*module);
}

/// Mutations of ONNX's text reach further than those of its binary format.
void fuzzOnnx(StringRef bytes) {
  std::unique_ptr<Module> module =
      bytes.starts_with('<') ? importOnnxText(sourceOf(bytes), noFolder)
                             : importOnnxBytes(bytes, noFolder);
  verify(*module);
  lower(*module);
}

/// The kernel that fuzzed scripts work on. Integers make every order of its
/// reductions exact.
constexpr char subject[] = R"(
kernel @k(X: i32[n, 6], W: i32[6, 5]) -> (Y: i32[n, 5]) {
  alloc P: i32[n + 1, 6]
  alloc S: i32[n, 5]
  block pad(spatial a: n + 1, spatial b: 6) {
    P[a, b] = select(a < n, X[a, b], 0)
  }
  block dot(spatial i: n, spatial j: 5, reduce r: 2, reduce k: 6) {
    S[i, j] = sum(P[i + r, k] * W[k, j])
  }
  block out(spatial u: n, spatial v: 5) { Y[u, v] = max(S[u, v], 3) }
}
)";

Tensor counting(std::vector<int64_t> shape) {
  Tensor tensor = Tensor::allocate(DType::I32, std::move(shape));
  auto *elements = static_cast<int32_t *>(tensor.mutableData());
  for (int32_t i = 0; i < tensor.elements(); ++i)
    elements[i] = i * 7 % 11 - 4;
  return tensor;
}

Tensor runSubject(const Module &module) {
  return interpret(*module.findKernel("k"),
                   {counting({7, 6}), counting({6, 5})})[0];
}

/// A schedule that is accepted must keep the result.
void fuzzSchedule(StringRef text) {
  static const Tensor expected = runSubject(*parseModule(sourceOf(subject)));
  std::unique_ptr<Module> module =
      parseModule(sourceOf(subject + text.str()), noFolder);
  verify(*module);
  applySchedules(*module, context);
  // A number of three digits can make loops that take long to interpret.
  bool isQuick = std::ranges::search_n(text, 3, true, {}, [](char next) {
                   return next >= '0' && next <= '9';
                 }).empty();
  requireSuccess([&] {
    verify(*module);
    require(!isQuick || std::memcmp(runSubject(*module).data(), expected.data(),
                                    expected.bytes()) == 0,
            "the schedule changes the result");
  });
  lower(*module);
}

void fuzzNumpy(StringRef bytes) {
  if (!bytes.starts_with("PK")) {
    parseNpy(bytes, "input");
    return;
  }
  forEachZipMember(bytes, "input", [](StringRef name, StringRef content) {
    parseNpy(content, name);
  });
}

constexpr std::pair<StringRef, void (*)(StringRef)> targets[] = {
    {"--target=text", fuzzText},
    {"--target=onnx", fuzzOnnx},
    {"--target=schedule", fuzzSchedule},
    {"--target=numpy", fuzzNumpy}};

void (*chosen)(StringRef) = nullptr;

} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer fixes these names.
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  for (auto [flag, target] : targets)
    if (llvm::is_contained(ArrayRef(*argv, *argc), flag))
      chosen = target;
  if (!chosen) {
    llvm::errs() << "error: give --target=text, onnx, schedule or numpy\n";
    std::exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    chosen({reinterpret_cast<const char *>(data), size});
  } catch (const Error &) {
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
