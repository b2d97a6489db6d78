#include "codegen/Target.h"

#include "codegen/Codegen.h"
#include "codegen/runtime/Cpu.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <bit>
#include <unistd.h>

namespace plait {
namespace {

constexpr unsigned char x86Runtime[] = {
#include "RuntimeX86.o.inc"
};
const Architecture x86 = {"x86_64-unknown-linux-gnu", "x86-64",
                          llvm::ELF::EM_X86_64,
                          llvm::toStringRef(ArrayRef(x86Runtime))};

#ifdef PLAIT_HAS_AARCH64
constexpr unsigned char aarch64Runtime[] = {
#include "RuntimeAArch64.o.inc"
};
#else
constexpr ArrayRef<unsigned char> aarch64Runtime;
#endif
const Architecture aarch64 = {"aarch64-unknown-linux-gnu", "generic",
                              llvm::ELF::EM_AARCH64,
                              llvm::toStringRef(ArrayRef(aarch64Runtime))};

const Architecture &architectureNamed(StringRef name) {
  if (name.empty())
    return x86;
  llvm::Triple triple(llvm::Triple::normalize(name));
  bool isGlibc =
      triple.isOSLinux() && (!triple.hasEnvironment() ||
                             triple.getEnvironment() == llvm::Triple::GNU);
  if (isGlibc && triple.getArch() == llvm::Triple::x86_64)
    return x86;
  if (!isGlibc || triple.getArch() != llvm::Triple::aarch64)
    unsupported({},
                "cannot compile for {0}; the triples are x86_64-linux-gnu and "
                "aarch64-linux-gnu",
                quoted(name));
  if (aarch64.runtime.empty())
    unsupported({}, "this plait was built without the AArch64 runtime, which "
                    "needs Clang and the C library's headers for AArch64");
  return aarch64;
}

struct VectorUnit {
  StringRef feature;
  int64_t bytes, registers;
};

/// The first row whose feature the target has applies, or else the last.
constexpr VectorUnit vectorUnits[] = {
    {"avx512vl", 64, 32}, {"avx", 32, 16}, {"neon", 16, 32}, {"", 16, 16}};

struct Caches {
  StringRef cpuPrefix;
  int64_t l1KiB, l2KiB;
};

/// The first row that matches applies.
constexpr Caches cachesByCpu[] = {{"znver5", 48, 1024},
                                  {"znver4", 32, 1024},
                                  {"znver", 32, 512},
                                  {"skylake-avx512", 32, 1024},
                                  {"cascadelake", 32, 1024},
                                  {"cooperlake", 32, 1024},
                                  {"x86-64-v4", 32, 1024},
                                  {"icelake-client", 48, 512},
                                  {"icelake-server", 48, 1280},
                                  {"tigerlake", 48, 1280},
                                  {"alderlake", 48, 1280},
                                  {"raptorlake", 48, 2048},
                                  {"sapphirerapids", 48, 2048},
                                  {"emeraldrapids", 48, 2048},
                                  {"graniterapids", 48, 2048},
                                  {"neoverse", 64, 1024},
                                  {"cortex-a7", 32, 512},
                                  {"apple", 128, 2048},
                                  {"", 32, 256}};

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

[[noreturn]] void refuseCpu(StringRef cpu, const Architecture &architecture,
                            ArrayRef<StringRef> known) {
  fail({}, "unknown CPU {0}; the known ones of {1} are {2}", quoted(cpu),
       architecture.triple, llvm::join(known, ", "));
}

std::string x86Features(StringRef cpu) {
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    llvm::SmallVector<StringRef> known;
    llvm::X86::fillValidCPUArchList(known, /*Only64Bit=*/true);
    refuseCpu(cpu, x86, known);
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

std::string aarch64Features(StringRef cpu) {
  std::optional<llvm::AArch64::CpuInfo> info = llvm::AArch64::parseCpu(cpu);
  if (!info) {
    llvm::SmallVector<StringRef> known;
    llvm::AArch64::fillValidCPUArchList(known);
    refuseCpu(cpu, aarch64, known);
  }
  llvm::AArch64::ExtensionSet extensions;
  extensions.addCPUDefaults(*info);
  std::vector<StringRef> all = {"+neon"};
  llvm::AArch64::getExtensionFeatures(extensions.Enabled, all);
  return featureList([&](size_t position) {
    return llvm::is_contained(all,
                              format("+{0}", plait_features[position].name));
  });
}

void measureCache(int name, int64_t &bytes) {
  if (long measured = sysconf(name); measured > 0)
    bytes = measured;
}

} // namespace

const Architecture &architectureOf(const Target &target) {
  return architectureNamed(target.triple);
}

bool isNative(const Target &target) { return &architectureOf(target) == &x86; }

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

Target targetFor(StringRef cpu, StringRef triple) {
  const Architecture &architecture = architectureNamed(triple);
  Target target{.triple = architecture.triple.str()};
  bool isHost = cpu.empty() && isNative(target);
  if (isHost) {
    target.cpu = llvm::sys::getHostCPUName();
    target.features = hostFeatures();
  } else {
    target.cpu = cpu.empty() ? architecture.baselineCpu : cpu;
    target.features =
        (&architecture == &x86 ? x86Features : aarch64Features)(target.cpu);
  }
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
  target.favorsStreaming = StringRef(target.cpu).starts_with("znver");
  if (isHost) {
    measureCache(_SC_LEVEL1_DCACHE_SIZE, target.l1Bytes);
    measureCache(_SC_LEVEL2_CACHE_SIZE, target.l2Bytes);
  }
  return target;
}

std::vector<Target> targetsFor(StringRef cpus, StringRef triple) {
  auto isMoreCapable = [](const Target &lhs, const Target &rhs) {
    return std::pair(lhs.vectorBytes, std::popcount(featureMask(lhs))) >
           std::pair(rhs.vectorBytes, std::popcount(featureMask(rhs)));
  };
  std::vector<Target> targets;
  for (StringRef cpu : llvm::split(cpus, ',')) {
    if (cpu.trim().empty() && !cpus.empty())
      fail({}, "a name is missing among the CPUs {0}", quoted(cpus));
    Target target = targetFor(cpu.trim(), triple);
    if (llvm::none_of(targets, [&](const Target &earlier) {
          return earlier.features == target.features;
        }))
      targets.insert(llvm::upper_bound(targets, target, isMoreCapable), target);
  }
  return targets;
}

} // namespace plait
