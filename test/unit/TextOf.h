#pragma once

#include "ir/text/Text.h"

namespace plait {

/// The printed form of a module, a kernel or a script.
template <typename T>
std::string textOf(const T &item) {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(item, os);
  return text;
}

} // namespace plait
