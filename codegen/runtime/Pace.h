/* Finds out whether a short call is faster on one thread. That depends on how
   far apart the cores are and on how often calls come, which no compiler knows.
   The tasks are the same either way, and so are the results. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  /* Whether calls run alone between trials. */
  bool prefersAlone;
  /* The position of the next call in the cycle of trials. */
  int phase;
  /* The least time of a call in the last trial, with workers and alone. */
  int64_t fastest[2];
  /* When the running call began, if it is timed, and else 0. */
  int64_t start;
  /* Until when it stays on one thread, or 0. Its data may make it longer. */
  int64_t aloneUntil;
  /* The parallel loops that the running call has met. */
  int64_t forks;
  /* A hash of the symbols of the last call. */
  uint64_t sizes;
} plait_pace;

/* What was found holds only while the symbols keep their values. */
void plait_begin_call(plait_pace *, const int64_t *symbols, int64_t count);
void plait_end_call(plait_pace *);
