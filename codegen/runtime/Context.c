/* The memory, the input checks and the errors of one call at a time. */
#define _GNU_SOURCE
#include "Cpu.h"
#include "Pool.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HugePageBytes = 2 << 20, MessageBytes = 2048 };

typedef struct {
  plait_memory memory;
  /* It is in `memory`, or else in a buffer. */
  char *data;
  int64_t *shape;
} Result;

struct plait_context {
  const char *failure;
  const plait_model *model;
  uint64_t missingFeatures;
  plait_pool pool;
  plait_memory arena, scratch;
  plait_memory *buffers;
  int64_t bufferCount;
  /* What the scratch of every thread holds at least. */
  int64_t threadScratchBytes;
  /* Two for each output, which successful calls use in turn. */
  Result *results;
  int side;
  int64_t *symbols;
  /* With state, the caller's inputs and then the last call's results. */
  plait_input *allInputs;
  bool hasState;
  int64_t draws, entropy;
  /* For two loops that run at the same time, a context of one thread each. */
  plait_context *sides[2];

  /* The arguments of the running call. */
  const plait_input *inputs;
  plait_output *outputs;
  plait_allocator *allocator;
  void *user;

  plait_sample *samples;
  int64_t lastSampleTime;
  char message[MessageBytes];
};

_Alignas(PlaitAlignment) char plait_zeros[PlaitZeroBytes];

/* Appends to the message, and returns the status of a failure. */
__attribute__((format(printf, 2, 3))) static int say(plait_context *context,
                                                     const char *pattern, ...) {
  size_t used = strlen(context->message);
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(context->message + used, MessageBytes - used, pattern, arguments);
  va_end(arguments);
  return 1;
}

/* Makes room for `bytes`, without keeping the contents. */
static bool reserve(plait_memory *memory, int64_t bytes) {
  if (bytes < 0 || bytes > INT64_MAX / 2)
    return false;
  if (memory->data && bytes <= memory->bytes)
    return true;
  /* What has grown once tends to grow again. */
  if (memory->data)
    bytes += bytes / 4;
  int64_t unit = bytes >= HugePageBytes ? HugePageBytes : 2 * PlaitAlignment;
  bytes = bytes ? (bytes + unit - 1) / unit * unit : unit;
  free(memory->data);
  memory->data = aligned_alloc((size_t)unit, (size_t)bytes);
  memory->bytes = bytes;
  if (memory->data && unit == HugePageBytes)
    madvise(memory->data, (size_t)bytes, MADV_HUGEPAGE);
  return memory->data;
}

/* Unlike calloc, it returns null only for want of memory. */
static void *allocateArray(int64_t count, size_t size) {
  return calloc((size_t)count + 1, size);
}

static void destroy(plait_context *context) {
  if (!context)
    return;
  plait_stop_workers(&context->pool);
  destroy(context->sides[0]);
  destroy(context->sides[1]);
  for (int i = 0; context->pool.scratch && i < context->pool.threads; ++i)
    free(context->pool.scratch[i].data);
  for (int64_t i = 0; context->results && i < 2 * context->model->outputCount;
       ++i) {
    free(context->results[i].memory.data);
    free(context->results[i].shape);
  }
  for (int64_t i = 0; i < context->bufferCount; ++i)
    free(context->buffers[i].data);
  free(context->buffers);
  free(context->pool.scratch);
  free(context->results);
  free(context->symbols);
  free(context->allInputs);
  free(context->arena.data);
  free(context->scratch.data);
  free(context);
}

static plait_context *create(const plait_model *model, int threads) {
  plait_context *context = threads < 0 ? NULL : calloc(1, sizeof *context);
  if (!context)
    return NULL;
  if (!threads)
    threads = plait_allowed_cores();
  /* A masked load does not map the page that it skips, and is slow until
     something does. */
  for (size_t offset = 0; offset < PlaitZeroBytes; offset += 4096)
    (void)((volatile char *)plait_zeros)[offset];
  context->model = model;
  context->entropy =
      (int64_t)(((uint64_t)plait_nanoseconds() ^ (uintptr_t)context << 16) >>
                1);
  context->missingFeatures = model->features & ~plait_host_features();
  context->pool.threads = threads < PlaitMaxThreads ? threads : PlaitMaxThreads;
  context->pool.scratch =
      allocateArray(context->pool.threads, sizeof(plait_memory));
  context->symbols = allocateArray(model->symbolCount, sizeof(int64_t));
  context->results = allocateArray(2 * model->outputCount, sizeof(Result));
  context->allInputs = allocateArray(model->inputCount, sizeof(plait_input));
  bool isWhole = context->allInputs && context->pool.scratch &&
                 context->symbols && context->results;
  for (int64_t i = 0; isWhole && i < 2 * model->outputCount; ++i) {
    context->results[i].shape =
        allocateArray(model->outputs[i / 2].rank, sizeof(int64_t));
    isWhole = context->results[i].shape;
  }
  if (isWhole)
    return context;
  destroy(context);
  return NULL;
}

const plait_model *plait_pick(const plait_library *library) {
  uint64_t missing = ~plait_host_features();
  const plait_model *const *model = library->models;
  while (model[1] && ((*model)->features & missing))
    ++model;
  return *model;
}

const char *plait_picked_name(const plait_library *library) {
  const plait_model *model = plait_pick(library);
  return model->features & ~plait_host_features() ? NULL : model->cpu;
}

static const char *lastError(const plait_context *context) {
  return context ? context->message : "the context is null";
}

static int refuseCpu(plait_context *context) {
  say(context, "the model is compiled for %s, and this CPU lacks",
      context->model->cpu);
  for (int i = 0; plait_features[i].name; ++i)
    if (context->missingFeatures >> i & 1)
      say(context, " %s", plait_features[i].name);
  return 1;
}

static int refuseType(plait_context *context, int64_t index) {
  const plait_model *model = context->model;
  const plait_input *input = &context->inputs[index];
  say(context, "input %s must be %s, but is ", model->inputs[index].name,
      model->inputs[index].type);
  if (input->dtype >= 0 && input->dtype < model->dtypeCount &&
      model->dtypes[input->dtype])
    say(context, "%s", model->dtypes[input->dtype]);
  else
    say(context, "<type code %d>", input->dtype);
  /* A wrong rank may be garbage, and says little of how long the shape is. */
  if (input->rank < 0 || input->rank > 64 || (input->rank && !input->shape))
    return say(context, " of rank %d%s", input->rank,
               input->shape ? "" : " with a null shape");
  say(context, "[");
  for (int axis = 0; axis < input->rank; ++axis)
    say(context, "%s%" PRId64, axis ? ", " : "", input->shape[axis]);
  return say(context, "]");
}

int plait_refuse_dimension(plait_context *context, int64_t input, int64_t axis,
                           int64_t expected) {
  refuseType(context, input);
  return say(context, ": dimension %" PRId64 " must be %" PRId64, axis,
             expected);
}

void plait_add_symbol(plait_context *context, int isFirst, const char *name,
                      int64_t value) {
  say(context, "%s %s = %" PRId64, isFirst ? ", with" : ",", name, value);
}

int plait_refuse_symbols(plait_context *context, const char *message) {
  say(context, "%s", message);
  for (int64_t i = 0; i < context->model->symbolCount; ++i)
    plait_add_symbol(context, i == 0, context->model->symbols[i],
                     context->symbols[i]);
  return 1;
}

int plait_report_failure(plait_context *context, const char *place) {
  return say(context, "%s: %s", place, context->failure);
}

/* Checks an input against its port, and binds the symbols that it is the first
   to give. */
static int bindInput(plait_context *context, int64_t index) {
  const plait_port *port = &context->model->inputs[index];
  const plait_input *input = &context->inputs[index];
  if (input->dtype != port->dtype || input->rank != port->rank ||
      (input->rank && !input->shape))
    return refuseType(context, index);
  bool isEmpty = false;
  for (int64_t axis = 0; axis < port->rank; ++axis) {
    int64_t size = input->shape[axis], expected = port->dimensions[axis];
    if (size < 0 || (expected >= 0 && size != expected))
      return refuseType(context, index);
    if (expected <= PlaitFirstSymbol) {
      int64_t *symbol = &context->symbols[PlaitFirstSymbol - expected];
      if (*symbol >= 0 && *symbol != size)
        return plait_refuse_dimension(context, index, axis, *symbol);
      *symbol = size;
    }
    isEmpty |= !size;
  }
  if (!input->data && !isEmpty)
    return say(context, "the data of input %s is null", port->name);
  return 0;
}

static void reset(plait_context *context) {
  if (!context)
    return;
  context->hasState = false;
  context->draws = 0;
}

int64_t plait_draw(plait_context *context) { return context->draws++; }

int64_t plait_entropy(plait_context *context) { return context->entropy; }

/* Fills `state` with zeros, whose sizes are 0 where no other input gives them.
 */
static int startState(plait_context *context, const plait_port *port,
                      Result *state) {
  int64_t bytes = port->elementBytes;
  for (int64_t axis = 0; axis < port->rank; ++axis) {
    int64_t size = port->dimensions[axis];
    if (size <= PlaitFirstSymbol)
      size = context->symbols[PlaitFirstSymbol - size];
    state->shape[axis] = size < 0 ? 0 : size;
    if (__builtin_mul_overflow(bytes, state->shape[axis], &bytes))
      bytes = INT64_MAX;
  }
  if (!reserve(&state->memory, bytes))
    return say(context, "cannot allocate the state %s", port->name);
  state->data = memset(state->memory.data, 0, (size_t)bytes);
  return 0;
}

/* Appends to the caller's inputs what the last call has left. */
static int bindState(plait_context *context) {
  const plait_model *model = context->model;
  int64_t first = model->inputCount - model->stateCount;
  for (int64_t i = 0; i < first; ++i)
    context->allInputs[i] = context->inputs[i];
  context->inputs = context->allInputs;
  for (int64_t i = first; i < model->inputCount; ++i) {
    const plait_port *port = &model->inputs[i];
    int64_t output = i - model->inputCount + model->outputCount;
    Result *state = &context->results[2 * output + (context->side ^ 1)];
    if (!context->hasState && startState(context, port, state))
      return 1;
    context->allInputs[i] = (plait_input){state->data, (int32_t)port->dtype,
                                          (int32_t)port->rank, state->shape};
    if (bindInput(context, i))
      return say(context, "; it is the state of the last call, until a reset");
  }
  return 0;
}

static int runWith(plait_context *context, const plait_input *inputs,
                   plait_output *outputs, plait_allocator *allocator,
                   void *user) {
  if (!context)
    return 1;
  const plait_model *model = context->model;
  context->message[0] = 0;
  context->failure = NULL;
  context->inputs = inputs;
  context->outputs = outputs;
  context->allocator = allocator;
  context->user = user;
  if (context->missingFeatures)
    return refuseCpu(context);
  if (!inputs && model->inputCount > model->stateCount)
    return say(context, "the array of inputs is null");
  if (!outputs && model->outputCount > model->stateCount)
    return say(context, "the array of outputs is null");

  for (int64_t i = 0; i < model->symbolCount; ++i)
    context->symbols[i] = -1;
  for (int64_t i = 0; i < model->inputCount - model->stateCount; ++i)
    if (bindInput(context, i))
      return 1;
  if (model->stateCount && bindState(context))
    return 1;
  /* A profile must show one way of running throughout. */
  bool isPaced = context->pool.workers && !context->samples;
  if (isPaced)
    plait_begin_call(&context->pool.pace, context->symbols, model->symbolCount);
  int status = model->entry(context, context->inputs, context->symbols,
                            model->weights, context->samples != NULL);
  context->pool.pace.aloneUntil = 0;
  if (status)
    return status;
  if (isPaced)
    plait_end_call(&context->pool.pace);
  context->side ^= 1;
  context->hasState = true;
  return 0;
}

static int run(plait_context *context, const plait_input *inputs,
               plait_output *outputs) {
  return runWith(context, inputs, outputs, NULL, NULL);
}

static char *refuseBytes(plait_context *context, int64_t bytes) {
  say(context, "cannot allocate %" PRId64 " bytes for intermediate results",
      bytes);
  return NULL;
}

char *plait_arena(plait_context *context, int64_t bytes) {
  return reserve(&context->arena, bytes) ? context->arena.data
                                         : refuseBytes(context, bytes);
}

static bool addBuffers(plait_context *context, int64_t count) {
  plait_memory *buffers =
      realloc(context->buffers, (size_t)count * sizeof *buffers);
  if (!buffers)
    return false;
  context->buffers = buffers;
  for (; context->bufferCount < count; ++context->bufferCount)
    buffers[context->bufferCount] = (plait_memory){0};
  return true;
}

char *plait_buffer(plait_context *context, int64_t index, int64_t bytes,
                   int64_t keptBytes) {
  if (index >= context->bufferCount && !addBuffers(context, index + 1))
    return refuseBytes(context, bytes);
  plait_memory *buffer = &context->buffers[index];
  if (!keptBytes || bytes <= buffer->bytes)
    return reserve(buffer, bytes) ? buffer->data : refuseBytes(context, bytes);

  plait_memory larger = {0};
  if (bytes > INT64_MAX / 2 || !reserve(&larger, bytes + bytes / 2))
    return refuseBytes(context, bytes);
  memcpy(larger.data, buffer->data,
         (size_t)(keptBytes < buffer->bytes ? keptBytes : buffer->bytes));
  free(buffer->data);
  *buffer = larger;
  return larger.data;
}

char *plait_extend(plait_context *context, int64_t index, const char *first,
                   int64_t bytes) {
  if (index + 1 >= context->bufferCount && !addBuffers(context, index + 2))
    return refuseBytes(context, bytes);
  plait_memory *pair = &context->buffers[index];
  int side = pair[1].bytes > pair[0].bytes;
  for (int i = 0; i < 2; ++i) {
    if (!first || first != pair[i].data)
      continue;
    if (bytes <= pair[i].bytes)
      return pair[i].data;
    side = !i;
  }
  return reserve(&pair[side], bytes) ? pair[side].data
                                     : refuseBytes(context, bytes);
}

static Result *shapeResult(plait_context *context, int64_t index,
                           const int64_t *shape) {
  Result *result = &context->results[2 * index + context->side];
  for (int64_t axis = 0; axis < context->model->outputs[index].rank; ++axis)
    result->shape[axis] = shape[axis];
  return result;
}

void plait_prepare_next(const char *row, int64_t bytes) {
  enum { MostBytes = 4096 };
  for (int64_t i = 0; i < bytes && i < MostBytes; i += PlaitAlignment)
    __builtin_prefetch(row + bytes + i, 1);
}

void plait_keep_state(plait_context *context, int64_t index,
                      const int64_t *shape, char *data) {
  shapeResult(context, index, shape)->data = data;
}

char *plait_result(plait_context *context, int64_t index, const int64_t *shape,
                   int64_t bytes) {
  const plait_port *port = &context->model->outputs[index];
  bool isState =
      index >= context->model->outputCount - context->model->stateCount;
  plait_output unseen = {0};
  plait_output *output = isState ? &unseen : &context->outputs[index];
  Result *result = shapeResult(context, index, shape);
  output->dtype = (int32_t)port->dtype;
  output->rank = (int32_t)port->rank;
  output->shape = result->shape;

  if (output->capacity) {
    if (output->capacity < (size_t)bytes) {
      say(context, "output %s needs %" PRId64 " bytes, but its capacity is %zu",
          port->name, bytes, output->capacity);
      return NULL;
    }
    if (!output->data)
      say(context, "output %s has a capacity, but its data is null",
          port->name);
    return output->data;
  }
  if (context->allocator && !isState)
    output->data = context->allocator(context->user, index, shape, bytes);
  else
    output->data = reserve(&result->memory, bytes) ? result->memory.data : NULL;
  if (!output->data)
    say(context, "cannot allocate %" PRId64 " bytes for output %s", bytes,
        port->name);
  return result->data = output->data;
}

static bool reserveThreadScratch(plait_context *context, int64_t bytes) {
  if (bytes >= 0 && bytes <= context->threadScratchBytes)
    return true;
  context->threadScratchBytes = 0;
  for (int i = 0; i < context->pool.threads; ++i)
    if (!reserve(&context->pool.scratch[i], bytes))
      return false;
  context->threadScratchBytes = bytes;
  return true;
}

char *plait_scratch(plait_context *context, int64_t sharedBytes,
                    int64_t threadBytes) {
  if (reserve(&context->scratch, sharedBytes) &&
      reserveThreadScratch(context, threadBytes))
    return context->scratch.data;
  context->failure = "cannot allocate its temporary buffers";
  return NULL;
}

void plait_parallel(plait_context *context, plait_task *task,
                    const void *closure, int64_t extent) {
  plait_share_out(&context->pool, task, closure, extent);
}

/* Threads that share a step meet in each of its kernels, which only a long step
   repays. Even then two threads do better with half of the work each. */
static bool gainsApart(const plait_part *parts, int threads) {
  const double shortStep = 1 << 20, shortLoop = 1 << 16, evenShare = 0.75;
  double first = (double)parts[0].steps * (double)parts[0].stepFlops;
  double second = (double)parts[1].steps * (double)parts[1].stepFlops;
  if (threads == 1 || first < shortLoop || second < shortLoop)
    return false;
  return (double)parts[0].stepFlops + (double)parts[1].stepFlops <
             2 * shortStep ||
         (threads == 2 && first > evenShare * second &&
          second > evenShare * first);
}

typedef struct {
  plait_context *const *sides;
  const plait_part *parts;
} Pair;

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a plait_task. */
static void runSides(const void *closure, int64_t begin, int64_t end,
                     char *scratch) {
  (void)scratch;
  const Pair *pair = closure;
  for (int64_t i = begin; i < end; ++i)
    pair->parts[i].run(pair->sides[i], pair->parts[i].closure);
}

int plait_run_pair(plait_context *context, const plait_part *parts) {
  if (!gainsApart(parts, context->pool.threads))
    return parts[0].run(context, parts[0].closure) ||
           parts[1].run(context, parts[1].closure);
  for (int i = 0; i < 2; ++i) {
    if (!context->sides[i] && !(context->sides[i] = create(context->model, 1)))
      return say(context, "cannot allocate the context of a loop");
    plait_context *side = context->sides[i];
    side->message[0] = 0;
    side->failure = NULL;
    side->samples = context->samples;
    side->lastSampleTime = context->lastSampleTime;
    memcpy(side->symbols, context->symbols,
           (size_t)context->model->symbolCount * sizeof(int64_t));
  }
  plait_share_out(&context->pool, runSides, &(Pair){context->sides, parts}, 2);
  context->lastSampleTime = context->sides[0]->lastSampleTime;
  for (int i = 0; i < 2; ++i)
    if (context->sides[i]->message[0])
      return say(context, "%s", context->sides[i]->message);
  return 0;
}

static void profileInto(plait_context *context, plait_sample *samples) {
  context->samples = samples;
}

void plait_take_sample(plait_context *context, int64_t call, int64_t flops,
                       int64_t bytes) {
  int64_t now = plait_nanoseconds();
  if (call >= 0) {
    plait_sample *sample = &context->samples[call];
    sample->calls += 1;
    sample->seconds += (double)(now - context->lastSampleTime) * 1e-9;
    sample->flops += (double)flops;
    sample->bytes += (double)bytes;
  }
  context->lastSampleTime = now;
}

const plait_interface plait_runtime = {create, run,     lastError,  destroy,
                                       reset,  runWith, profileInto};
