/* What the runtime and the compiler both need to know of the processor. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An extension that generated code may use, under LLVM's name for it, and the
   bit that announces it. On x86-64 that is a bit of CPUID. On AArch64 the leaf
   is 0, and `reg` is the entry of the auxiliary vector. */
typedef struct {
  const char *name;
  uint32_t leaf;
  uint8_t subleaf, reg, bit;
  /* The bits of XCR0 for the registers that the system has to preserve. */
  uint8_t state;
} plait_feature;

/* Ends with a null name. A set of features is a mask of positions in it. */
extern const plait_feature plait_features[];

/* The features that this processor and system offer. */
uint64_t plait_host_features(void);

/* How many cores the affinity mask and the cgroup quotas leave this thread. */
int plait_allowed_cores(void);

#ifdef __cplusplus
}
#endif
