#include "Pace.h"

#include "Pool.h"

/* A cycle times the preferred way, changes to the other, lets the caches and
   the workers settle, and times that. */
enum { Window = 16, TrialEnd = 4 * Window, Cycle = 1024 };
/* The forks are a small part of a longer call, unless they come this often. */
enum { ShortCallNanoseconds = 200 * 1000, ShortShareNanoseconds = 8 * 1000 };

static bool runsAlone(const plait_pace *pace) {
  bool triesOther = pace->phase >= 2 * Window && pace->phase < TrialEnd;
  return pace->prefersAlone != triesOther;
}

static bool isTimed(const plait_pace *pace) {
  return pace->phase < TrialEnd && pace->phase / Window % 2 == 1;
}

void plait_begin_call(plait_pace *pace, const int64_t *symbols, int64_t count) {
  uint64_t sizes = 0;
  for (int64_t i = 0; i < count; ++i)
    sizes = sizes * 1000003 + (uint64_t)symbols[i];
  if (sizes != pace->sizes)
    *pace = (plait_pace){.sizes = sizes};
  pace->forks = 0;
  bool isAlone = runsAlone(pace);
  pace->start = isAlone || isTimed(pace) ? plait_nanoseconds() : 0;
  pace->aloneUntil = isAlone ? pace->start + 2 * pace->fastest[0] : 0;
}

void plait_end_call(plait_pace *pace) {
  if (isTimed(pace)) {
    int64_t time = plait_nanoseconds() - pace->start;
    int64_t *fastest = &pace->fastest[runsAlone(pace)];
    if (pace->phase % Window == 0 || time < *fastest)
      *fastest = time;
  }
  pace->phase = (pace->phase + 1) % Cycle;
  bool isShort = pace->fastest[0] <= ShortCallNanoseconds ||
                 pace->fastest[0] <= pace->forks * ShortShareNanoseconds;
  if (pace->phase == 2 * Window && !pace->prefersAlone && !isShort)
    pace->phase = TrialEnd;
  else if (pace->phase == TrialEnd)
    pace->prefersAlone = isShort && pace->fastest[1] < pace->fastest[0];
}
