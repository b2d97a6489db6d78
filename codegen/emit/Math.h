#pragma once

#include "codegen/emit/Num.h"

/// Functions of floats as straight-line code, for scalars and vectors alike.
namespace plait::math {

/// These take `f32` or `f64`.
Num multiplyAdd(Num a, Num b, Num c);
Num abs(Num x);
Num copySign(Num magnitude, Num sign);
Num floor(Num x);
Num ceil(Num x);
Num roundEven(Num x);

/// These take `f32`. docs/c.md lists their error bounds.
Num exp(Num x);
Num log(Num x);
/// `factor * sigmoid(x)`, for which the division does the multiplication.
Num timesSigmoid(Num factor, Num x);
Num tanh(Num x);
Num erf(Num x);
Num sin(Num x);
Num cos(Num x);
Num pow(Num x, Num y);

} // namespace plait::math
