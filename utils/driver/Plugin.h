// What a library defines in order to add passes to `plait-opt`:
//
//     constexpr plait::Pass passes[] = {{"my-pass", "Do my work", myPass}};
//     const plait::Plugin plaitPlugin{passes};

#pragma once

#include "transforms/Pass.h"

namespace plait {

struct Plugin {
  ArrayRef<Pass> passes;
};

} // namespace plait

extern "C" [[gnu::visibility("default")]] const plait::Plugin plaitPlugin;
