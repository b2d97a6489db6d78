#include "codegen/Target.h"

#include "codegen/Codegen.h"
#include "codegen/runtime/Cpu.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <unistd.h>

namespace plait {
namespace {

struct VectorUnit {
  StringRef feature;
  int64_t bytes, registers;
};

/// The first row whose feature the target has applies, or else the last.
constexpr VectorUnit vectorUnits[] = {
    {"avx512vl", 64, 32}, {"avx", 32, 16}, {"", 16, 16}};

struct Caches {
  StringRef cpuPrefix;
  int64_t l1KiB, l2KiB;
};

/// The first row that matches applies.
constexpr Caches cachesByCpu[] = {
    {"znver5", 48, 1024},         {"znver4", 32, 1024},
    {"znver", 32, 512},           {"skylake-avx512", 32, 1024},
    {"cascadelake", 32, 1024},    {"cooperlake", 32, 1024},
    {"x86-64-v4", 32, 1024},      {"icelake-client", 48, 512},
    {"icelake-server", 48, 1280}, {"tigerlake", 48, 1280},
    {"alderlake", 48, 1280},      {"raptorlake", 48, 2048},
    {"sapphirerapids", 48, 2048}, {"emeraldrapids", 48, 2048},
    {"graniterapids", 48, 2048},  {"", 32, 256}};

/// Lists the known features that `isPresent` accepts. LLVM is told of no
/// others, so the runtime's check of the CPU misses nothing.
std::string featureList(function_ref<bool(size_t position)> isPresent) {
  std::vector<std::string> names;
  for (size_t position = 0; plait_features[position].name; ++position)
    if (isPresent(position))
      names.push_back(format("+{0}", plait_features[position].name));
  return llvm::join(names, ",");
}

std::string hostFeatures() {
  uint64_t mask = plait_host_features();
  return featureList([&](size_t position) { return mask >> position & 1; });
}

std::string featuresOf(StringRef cpu) {
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    llvm::SmallVector<StringRef> known;
    llvm::X86::fillValidCPUArchList(known, /*Only64Bit=*/true);
    fail({}, "unknown CPU {0}; the known ones are {1}", quoted(cpu),
         llvm::join(known, ", "));
  }
  llvm::SmallVector<StringRef> direct;
  llvm::X86::getFeaturesForCPU(cpu, direct);
  llvm::StringMap<bool> all;
  for (StringRef feature : direct) {
    all[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, true, all);
  }
  return featureList([&](size_t position) {
    return all.lookup(plait_features[position].name);
  });
}

void measureCache(int name, int64_t &bytes) {
  if (long measured = sysconf(name); measured > 0)
    bytes = measured;
}

} // namespace

bool hasFeature(const Target &target, StringRef feature) {
  return llvm::any_of(llvm::split(target.features, ','), [&](StringRef entry) {
    return entry.consume_front("+") && entry == feature;
  });
}

uint64_t featureMask(const Target &target) {
  uint64_t mask = 0;
  for (size_t position = 0; plait_features[position].name; ++position)
    if (hasFeature(target, plait_features[position].name))
      mask |= uint64_t(1) << position;
  return mask;
}

Target targetFor(StringRef cpu) {
  Target target;
  target.triple = "x86_64-unknown-linux-gnu";
  target.cpu = cpu.empty() ? llvm::sys::getHostCPUName() : cpu;
  target.features = cpu.empty() ? hostFeatures() : featuresOf(cpu);
  target.threads = plait_allowed_cores();

  const VectorUnit *unit = llvm::find_if(vectorUnits, [&](const auto &row) {
    return row.feature.empty() || hasFeature(target, row.feature);
  });
  target.vectorBytes = unit->bytes;
  target.vectorRegisters = unit->registers;

  const Caches *caches = llvm::find_if(cachesByCpu, [&](const Caches &row) {
    return StringRef(target.cpu).starts_with(row.cpuPrefix);
  });
  target.l1Bytes = caches->l1KiB << 10;
  target.l2Bytes = caches->l2KiB << 10;
  if (cpu.empty()) {
    measureCache(_SC_LEVEL1_DCACHE_SIZE, target.l1Bytes);
    measureCache(_SC_LEVEL2_CACHE_SIZE, target.l2Bytes);
  }
  return target;
}

} // namespace plait
