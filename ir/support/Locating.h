#pragma once

#include "ir/support/Error.h"

namespace plait {

/// Runs `action`, and places an error that has no position at `location`.
template <typename Action>
auto locating(const Location &location, const Action &action) {
  try {
    return action();
  } catch (const Error &error) {
    throw error.at(location);
  }
}

} // namespace plait
