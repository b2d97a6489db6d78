#define _GNU_SOURCE
#include "Cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { Eax, Ebx, Ecx, Edx };
enum { Ymm = 0x06, Zmm = 0xe6 };

const plait_feature plait_features[] = {
    {"sse3", 1, 0, Ecx, 0, 0},          {"ssse3", 1, 0, Ecx, 9, 0},
    {"sse4.1", 1, 0, Ecx, 19, 0},       {"sse4.2", 1, 0, Ecx, 20, 0},
    {"popcnt", 1, 0, Ecx, 23, 0},       {"avx", 1, 0, Ecx, 28, Ymm},
    {"f16c", 1, 0, Ecx, 29, Ymm},       {"fma", 1, 0, Ecx, 12, Ymm},
    {"bmi", 7, 0, Ebx, 3, 0},           {"bmi2", 7, 0, Ebx, 8, 0},
    {"avx2", 7, 0, Ebx, 5, Ymm},        {"avx512f", 7, 0, Ebx, 16, Zmm},
    {"avx512dq", 7, 0, Ebx, 17, Zmm},   {"avx512bw", 7, 0, Ebx, 30, Zmm},
    {"avx512vl", 7, 0, Ebx, 31, Zmm},   {"avx512vbmi", 7, 0, Ecx, 1, Zmm},
    {"avx512vnni", 7, 0, Ecx, 11, Zmm}, {"avxvnni", 7, 1, Eax, 4, Ymm},
    {"neon", 0, 0, AT_HWCAP, 1, 0},     {"dotprod", 0, 0, AT_HWCAP, 20, 0},
    {"i8mm", 0, 0, AT_HWCAP2, 13, 0},   {NULL, 0, 0, 0, 0, 0},
};

#ifdef __x86_64__
static uint32_t preservedState(void) {
  uint32_t eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
    return 0;
  __asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  return eax;
}

uint64_t plait_host_features(void) {
  uint64_t found = 0;
  uint32_t state = preservedState(), regs[4] = {0};
  for (const plait_feature *it = plait_features; it->leaf; ++it) {
    /* CPUID traps in a virtual machine, so neighbours share one. */
    if (it == plait_features || it->leaf != it[-1].leaf ||
        it->subleaf != it[-1].subleaf) {
      memset(regs, 0, sizeof regs);
      __get_cpuid_count(it->leaf, it->subleaf, &regs[Eax], &regs[Ebx],
                        &regs[Ecx], &regs[Edx]);
    }
    if ((regs[it->reg] >> it->bit & 1) && (state & it->state) == it->state)
      found |= (uint64_t)1 << (it - plait_features);
  }
  return found;
}
#else
uint64_t plait_host_features(void) {
  uint64_t found = 0;
  for (const plait_feature *it = plait_features; it->name; ++it)
    if (!it->leaf && (getauxval(it->reg) >> it->bit & 1))
      found |= (uint64_t)1 << (it - plait_features);
  return found;
}
#endif

/* The headers of glibc 2.38 bind strtol to a name that older versions lack. */
static long takeNumber(const char **text) {
  long number = 0;
  *text += strspn(*text, " ");
  for (; **text >= '0' && **text <= '9' && number < LONG_MAX / 10; ++*text)
    number = 10 * number + (**text - '0');
  return number;
}

/* Reads up to two numbers from a file of a cgroup. */
static void readNumbers(const char *folder, const char *name, long *first,
                        long *second) {
  char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file)
    return;
  /* A quota of "max" or -1 reads as 0, which is none. */
  char line[64];
  const char *rest = fgets(line, sizeof line, file) ? line : "";
  *first = takeNumber(&rest);
  if (*rest == ' ')
    *second = takeNumber(&rest);
  fclose(file);
}

/* Lowers `cores` to the quota of `group` and of each group above it. */
static int applyQuotas(int cores, const char *root, const char *group) {
  char folder[PATH_MAX + 32];
  snprintf(folder, sizeof folder, "%s%s", root, group);
  while (strlen(folder) >= strlen(root)) {
    long quota = 0, period = 0, unused;
    readNumbers(folder, "cpu.max", &quota, &period);
    readNumbers(folder, "cpu.cfs_quota_us", &quota, &unused);
    readNumbers(folder, "cpu.cfs_period_us", &period, &unused);
    if (quota > 0 && period > 0 && (quota - 1) / period + 1 < cores)
      cores = (int)((quota - 1) / period + 1);
    *strrchr(folder, '/') = 0;
  }
  return cores;
}

int plait_allowed_cores(void) {
  cpu_set_t sets[8];
  int cores = sched_getaffinity(0, sizeof sets, sets) == 0
                  ? CPU_COUNT_S(sizeof sets, sets)
                  : 1;
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file)
    return cores;
  /* A line is `id:controllers:path`, with no controllers under cgroup v2. */
  char line[PATH_MAX];
  while (fgets(line, sizeof line, file)) {
    line[strcspn(line, "\n")] = 0;
    const char *group = strchr(line, '/');
    if (group && strstr(line, "::/"))
      cores = applyQuotas(cores, "/sys/fs/cgroup", group);
    else if (group && (strstr(line, "cpu,") || strstr(line, "cpu:/")))
      cores = applyQuotas(cores, "/sys/fs/cgroup/cpu", group);
  }
  fclose(file);
  return cores;
}
