/* The threads of one context. */
#pragma once

#include "Pace.h"
#include "Runtime.h"

#include <sys/types.h>

typedef struct {
  char *data;
  int64_t bytes;
} plait_memory;

typedef struct {
  /* The caller counts as thread 0. */
  int threads;
  /* One for each thread. */
  plait_memory *scratch;
  /* Null until the first loop that has work for a second thread. */
  struct plait_worker *workers;
  int workerCount;
  /* Whether a worker lost its last share. It then gets no grace. */
  int hasStalled;
  /* The process that the workers live in. */
  pid_t owner;
  plait_pace pace;
} plait_pool;

/* Gives thread `i` the `i`-th of equal shares, and waits for them all. */
void plait_share_out(plait_pool *, plait_task *, const void *closure,
                     int64_t extent);
void plait_stop_workers(plait_pool *);

int64_t plait_nanoseconds(void);
