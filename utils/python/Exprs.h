#pragma once

#include "ir/loop/Reducer.h"
#include "utils/python/Arrays.h"

namespace plait::python {

/// What Python holds of a reducer. The IR may drop its own share without the
/// GIL.
struct ReducerHandle {
  ReducerRef reducer;
};

/// The line of the user's Python code that is running.
Location callerLocation();

/// Runs `action`, and places an error that has no position at the user's line.
template <typename Action>
auto atCaller(const Action &action) {
  try {
    return action();
  } catch (const Error &error) {
    throw error.at(callerLocation());
  }
}

DType dtypeFrom(nb::handle name);

/// An `Expr`, or a number. A number takes the type `wanted`, or without one
/// `bool`, `i64` or `f32`, as a literal in the text does.
Expr exprFrom(nb::handle value, std::optional<DType> wanted = std::nullopt);
Index indexFrom(nb::handle value);

/// Defines `Expr`, `Reducer` and `Location`, and what makes them.
void bindExprs(nb::module_ &module);

} // namespace plait::python
