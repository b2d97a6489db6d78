/* A share passes from the caller to its worker and back through one cache
   line. The caller can take back a share that has not begun, so a worker that
   sleeps, lacks a core or was lost in a fork delays nothing for long. */
#define _GNU_SOURCE
#include "Pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
  /* Processors fetch cache lines in pairs. */
  LinePair = 128,
  PausesPerClockRead = 32,
  /* How long the caller leaves a worker to begin, once it is free itself. */
  GraceNanoseconds = 3000,
  /* How often a spinning thread offers its core to another. */
  YieldNanoseconds = 30000,
  /* How long an idle worker spins before it sleeps. */
  SpinNanoseconds = 500000,
};

enum State { Idle, Posted, Running, Stopped };

typedef struct plait_worker {
  _Alignas(LinePair) atomic_int state;
  plait_task *task;
  const void *closure;
  int64_t begin, end;
  char *scratch;

  /* A futex. It seldom changes, so the caller reads it from its own cache. */
  _Alignas(LinePair) atomic_int isAsleep;
  pthread_t thread;
} Worker;

int64_t plait_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

typedef struct {
  int64_t pauses, start, elapsed, lastYield;
} Spin;

/* Waits a moment, and returns about how long the spin has lasted. */
static int64_t spinOnce(Spin *spin) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  /* Most cores take no time over `yield`. */
  __asm__ volatile("isb");
#endif
  if (++spin->pauses % PausesPerClockRead)
    return spin->elapsed;
  int64_t now = plait_nanoseconds();
  if (!spin->start)
    spin->start = now;
  spin->elapsed = now - spin->start;
  if (spin->elapsed - spin->lastYield > YieldNanoseconds) {
    spin->lastYield = spin->elapsed;
    sched_yield();
  }
  return spin->elapsed;
}

static int stateOf(Worker *worker) {
  return atomic_load_explicit(&worker->state, memory_order_acquire);
}

static bool claim(Worker *worker, enum State next) {
  int expected = Posted;
  return atomic_compare_exchange_strong(&worker->state, &expected, next);
}

static void sleepUntilWoken(Worker *worker) {
  atomic_store(&worker->isAsleep, 1);
  if (atomic_load(&worker->state) == Idle)
    syscall(SYS_futex, &worker->isAsleep, FUTEX_WAIT_PRIVATE, 1, NULL);
  atomic_store(&worker->isAsleep, 0);
}

static void wake(Worker *worker) {
  atomic_store(&worker->isAsleep, 0);
  syscall(SYS_futex, &worker->isAsleep, FUTEX_WAKE_PRIVATE, 1);
}

static void *work(void *argument) {
  Worker *worker = argument;
  Spin spin = {0};
  for (int state; (state = stateOf(worker)) != Stopped;) {
    if (state == Posted && claim(worker, Running)) {
      worker->task(worker->closure, worker->begin, worker->end,
                   worker->scratch);
      atomic_store_explicit(&worker->state, Idle, memory_order_release);
      spin = (Spin){0};
    } else if (spinOnce(&spin) > SpinNanoseconds) {
      sleepUntilWoken(worker);
      spin = (Spin){0};
    }
  }
  return NULL;
}

/* Starts as many of the workers as the system allows. */
static void start(plait_pool *pool) {
  size_t bytes = sizeof(Worker) * (size_t)(pool->threads - 1);
  pool->workers = aligned_alloc(LinePair, bytes);
  if (!pool->workers)
    return;
  memset(pool->workers, 0, bytes);
  pool->owner = getpid();

  /* Signals are for the threads of the program. */
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (; pool->workerCount < pool->threads - 1; ++pool->workerCount) {
    Worker *worker = &pool->workers[pool->workerCount];
    if (pthread_create(&worker->thread, NULL, work, worker) != 0)
      break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void plait_stop_workers(plait_pool *pool) {
  if (pool->workers && pool->owner == getpid()) {
    for (int i = 0; i < pool->workerCount; ++i) {
      atomic_store(&pool->workers[i].state, Stopped);
      wake(&pool->workers[i]);
    }
    for (int i = 0; i < pool->workerCount; ++i)
      pthread_join(pool->workers[i].thread, NULL);
  }
  free(pool->workers);
  pool->workers = NULL;
  pool->workerCount = 0;
}

/* Needs no fence: a worker that falls asleep unseen loses this one share. */
static void post(Worker *worker) {
  atomic_store_explicit(&worker->state, Posted, memory_order_release);
  if (atomic_load_explicit(&worker->isAsleep, memory_order_relaxed))
    wake(worker);
}

/* Waits for the first `count` workers. Returns whether one lost its share. */
static bool join(plait_pool *pool, int count) {
  bool tookOver = false;
  Spin spin = {0};
  for (int pending = count; pending;) {
    pending = 0;
    for (Worker *it = pool->workers; it != pool->workers + count; ++it) {
      int state = stateOf(it);
      if (state == Posted &&
          (pool->hasStalled || spin.elapsed > GraceNanoseconds) &&
          claim(it, Idle)) {
        it->task(it->closure, it->begin, it->end, pool->scratch[0].data);
        tookOver = true;
      } else if (state != Idle) {
        ++pending;
      }
    }
    if (pending)
      spinOnce(&spin);
  }
  pool->hasStalled = tookOver;
  return tookOver;
}

void plait_share_out(plait_pool *pool, plait_task *task, const void *closure,
                     int64_t extent) {
  if (extent <= 0)
    return;
  ++pool->pace.forks;
  if (pool->pace.aloneUntil && plait_nanoseconds() < pool->pace.aloneUntil) {
    task(closure, 0, extent, pool->scratch[0].data);
    return;
  }
  if (!pool->workers && pool->threads > 1 && extent > 1)
    start(pool);
  int shares =
      extent <= pool->workerCount ? (int)extent : pool->workerCount + 1;
  int64_t size = extent / shares, larger = extent % shares;
  int64_t callerEnd = size + (larger > 0), next = callerEnd;
  for (int i = 1; i < shares; ++i) {
    Worker *worker = &pool->workers[i - 1];
    worker->task = task;
    worker->closure = closure;
    worker->begin = next;
    worker->end = next += size + (i < larger);
    worker->scratch = pool->scratch[i].data;
    post(worker);
  }
  task(closure, 0, callerEnd, pool->scratch[0].data);

  /* After a fork no worker answers. The next loop then starts new ones. */
  if (join(pool, shares - 1) && pool->owner != getpid())
    plait_stop_workers(pool);
}
