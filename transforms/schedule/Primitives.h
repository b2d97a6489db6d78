#pragma once

#include "transforms/schedule/Request.h"

/// Each primitive checks its request and returns the kernel's new body. It need
/// not simplify that body or drop needless guards, since `tidy` follows.
namespace plait::schedule {

Body split(Request &request);
Body fuse(Request &request);
Body reorder(Request &request);
Body parallel(Request &request);
Body vectorize(Request &request);
Body unroll(Request &request);
Body computeAt(Request &request);
Body reverseComputeAt(Request &request);
Body inlineBlock(Request &request);
Body reverseInline(Request &request);
Body cacheRead(Request &request);
Body cacheWrite(Request &request);
Body rfactor(Request &request);
Body tensorize(Request &request);
Body transformLayout(Request &request);
Body rollingBuffer(Request &request);
Body prefetch(Request &request);
Body prefetchAt(Request &request);

} // namespace plait::schedule
