/* Runs ./net.so once on the tensors of the standard input, and writes the name
   of its CPU and its outputs. The arguments are the numbers of inputs and of
   outputs. emulated.py spells the format. */
#include "../../codegen/runtime/Abi.h"

#include <stdio.h>
#include <stdlib.h>

const char *net_cpu(void);
void *net_create(int threads);
int net_run(void *, const plait_input *, plait_output *);
const char *net_error(const void *);
void net_destroy(void *);

static const int elementBytes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0,
                                   1, 2, 8, 4, 8, 0, 0, 2};

static size_t bytesOf(int dtype, int rank, const int64_t *shape) {
  size_t bytes = elementBytes[dtype];
  while (rank--)
    bytes *= shape[rank];
  return bytes;
}

static void *take(size_t bytes) {
  void *data = malloc(bytes + 1);
  if (fread(data, 1, bytes, stdin) != bytes)
    abort();
  return data;
}

int main(int argc, char **argv) {
  int inputCount = atoi(argv[1]), outputCount = atoi(argv[2]);
  plait_input *inputs = calloc(inputCount + 1, sizeof *inputs);
  plait_output *outputs = calloc(outputCount, sizeof *outputs);
  for (plait_input *it = inputs; it != inputs + inputCount; ++it) {
    const int32_t *head = take(8);
    const int64_t *shape = take(8 * head[1]);
    *it = (plait_input){take(bytesOf(head[0], head[1], shape)), head[0],
                        head[1], shape};
  }
  printf("%s\n", net_cpu() ? net_cpu() : "");
  void *net = net_create(2);
  if (net_run(net, inputs, outputs)) {
    fprintf(stderr, "%s\n", net_error(net));
    return 1;
  }
  for (plait_output *it = outputs; it != outputs + outputCount; ++it) {
    fwrite((int32_t[]){it->dtype, it->rank}, 4, 2, stdout);
    fwrite(it->shape, 8, it->rank, stdout);
    fwrite(it->data, 1, bytesOf(it->dtype, it->rank, it->shape), stdout);
  }
  net_destroy(net);
  return 0;
}
