/* The contract among generated code, the runtime and whoever loads them. */
#pragma once

#include "Abi.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /* Changes whenever this file or the encoding of a description does. */
  PlaitFormatVersion = 3,
  /* Of every buffer that the runtime or a library holds. */
  PlaitAlignment = 64,
  /* The size of plait_zeros. */
  PlaitZeroBytes = 1 << 18,
  PlaitMaxThreads = 1024,
};

/* It starts with a `const char *`, to which a failing kernel writes why. */
typedef struct plait_context plait_context;
typedef struct plait_model plait_model;

/* A dimension of a port is its size, or one of these. */
/* NOLINTNEXTLINE(performance-enum-size): C cannot name a base type. */
enum {
  /* An expression, which the entry function checks. */
  PlaitComputedDimension = -1,
  /* Symbol `i` is this minus `i`. */
  PlaitFirstSymbol = -2,
};

/* Generated code defines this and plait_model, whose fields all take eight
   bytes so that it need not think of padding. */
typedef struct {
  /* As messages spell them. */
  const char *name, *type;
  int64_t dtype, elementBytes, rank;
  const int64_t *dimensions;
} plait_port;

/* The sums over the profiled runs, for one kernel call. */
typedef struct {
  int64_t calls;
  double seconds, flops, bytes;
} plait_sample;

/* Supplies the memory of an output, or null. */
typedef void *plait_allocator(void *user, int64_t output, const int64_t *shape,
                              int64_t bytes);

/* What a loader calls. The first five are also a library's C interface. */
typedef struct {
  plait_context *(*create)(const plait_model *, int threads);
  int (*run)(plait_context *, const plait_input *, plait_output *);
  const char *(*error)(const plait_context *);
  void (*destroy)(plait_context *);
  void (*reset)(plait_context *);
  /* As `run`, but the allocator stands in for the context's own memory. */
  int (*runWith)(plait_context *, const plait_input *, plait_output *,
                 plait_allocator *, void *user);
  /* Has the runs that follow add to one sample for each call. */
  void (*profileInto)(plait_context *, plait_sample *);
} plait_interface;

struct plait_model {
  const plait_interface *interface;
  /* Returns 0 on success. The inputs already fit their ports. */
  int (*entry)(plait_context *, const plait_input *, const int64_t *symbols,
               const void *const *weights, int isProfiling);
  const void *const *weights;
  const char *cpu;
  uint64_t features;
  /* The last `stateCount` outputs feed the last inputs of the next call, and
     callers pass neither. */
  int64_t inputCount, outputCount, stateCount, symbolCount;
  const plait_port *inputs, *outputs;
  const char *const *symbols;
  /* The name of each dtype by its code, or null. */
  int64_t dtypeCount;
  const char *const *dtypes;
  /* For the loader. The runtime does not read it. */
  int64_t descriptionBytes;
  const char *description;
};

/* What a library holds: one model, compiled for one CPU or for several. */
typedef struct plait_library {
  int64_t version;
  const plait_model *(*pick)(const struct plait_library *);
  /* From the most capable CPU to the least, and then null. */
  const plait_model *const *models;
} plait_library;

/* The first model that this CPU can run, or else the last. */
const plait_model *plait_pick(const plait_library *);
/* The CPU that this model is compiled for, or null if it cannot run. */
const char *plait_picked_name(const plait_library *);

/* Runs the iterations from `begin` to below `end`, of which there is one at
   least. `scratch` belongs to the running thread. */
typedef void plait_task(const void *closure, int64_t begin, int64_t end,
                        char *scratch);

extern const plait_interface plait_runtime;

/* For the entry function. Each records an error and returns 1. */
int plait_refuse_dimension(plait_context *, int64_t input, int64_t axis,
                           int64_t expected);
int plait_refuse_symbols(plait_context *, const char *message);
int plait_report_failure(plait_context *, const char *place);
/* Adds a symbol that no input gives to what plait_refuse_symbols has said. */
void plait_add_symbol(plait_context *, int isFirst, const char *name,
                      int64_t value);

/* For the entry function. Each records an error if it returns null. */
char *plait_arena(plait_context *, int64_t bytes);
/* Makes room in one of any number of buffers, and keeps its first bytes. */
char *plait_buffer(plait_context *, int64_t buffer, int64_t bytes,
                   int64_t keptBytes);
/* Gives room for `bytes` in that buffer or the next: at `first`, if one of them
   starts there and is large enough, and else in the other. */
char *plait_extend(plait_context *, int64_t buffer, const char *first,
                   int64_t bytes);
char *plait_result(plait_context *, int64_t output, const int64_t *shape,
                   int64_t bytes);

/* A loop of the entry function. `run` returns 0 on success. */
typedef struct {
  int (*run)(plait_context *, const void *closure);
  const void *closure;
  int64_t steps, stepFlops;
} plait_part;

/* Runs two loops, each on one thread if that is faster than each on all. */
int plait_run_pair(plait_context *, const plait_part *parts);

/* Prefetches the row after this one. A step that stores to cold memory would
   keep the workers waiting, since its next fork is a later store. */
void plait_prepare_next(const char *row, int64_t bytes);

/* Has an output that is state stay at `data` until the next call. */
void plait_keep_state(plait_context *, int64_t output, const int64_t *shape,
                      char *data);

/* For the entry function: the number of earlier draws since the reset, and a
   number of at least 0 that differs from context to context. */
int64_t plait_draw(plait_context *);
int64_t plait_entropy(plait_context *);

/* Charges the time since the previous sample to a call, or to none if that is
   negative. */
void plait_take_sample(plait_context *, int64_t call, int64_t flops,
                       int64_t bytes);

/* For kernels. Returns the shared scratch, or fails the kernel and returns
   null. A negative size stands for one that overflows. */
char *plait_scratch(plait_context *, int64_t sharedBytes, int64_t threadBytes);
void plait_parallel(plait_context *, plait_task *, const void *closure,
                    int64_t extent);

/* Where a load goes instead when its condition fails. Nothing writes it. */
extern char plait_zeros[PlaitZeroBytes];

#ifdef __cplusplus
}
#endif
