#ifndef PLAIT_ABI_V1
#define PLAIT_ABI_V1

#include <stddef.h>
#include <stdint.h>

/* A dense row-major tensor. dtype is an ONNX type code. */
typedef struct {
  const void *data;
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;
} plait_input;

/* With capacity 0 the context supplies the memory, which stays valid through
   the next call. Otherwise the result goes into the capacity bytes at data. */
typedef struct {
  void *data;
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;
  size_t capacity;
} plait_output;

#endif
