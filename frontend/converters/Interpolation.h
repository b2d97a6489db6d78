#pragma once

#include "frontend/Val.h"

namespace plait::frontend {

/// The weight of an input at `distance`, which is at least 0, from the place
/// that is interpolated.
inline Val linearWeight(Val distance) { return (1 - distance).op("relu"); }

/// The same for Keys' cubic convolution with the coefficient `a`.
inline Val cubicWeight(Val distance, double a) {
  Val near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  Val far = (((distance - 5) * distance + 8) * distance - 4) * a;
  Val outer = select(distance < 2, far, 0);
  return select(distance < 1, near, outer);
}

} // namespace plait::frontend
