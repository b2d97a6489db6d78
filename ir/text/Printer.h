#pragma once

#include "ir/Module.h"

#include "llvm/ADT/DenseMap.h"

// What the files of the printer share. Everyone else uses `Text.h`.

namespace plait {

class WeightsWriter;

/// The reducers that a text defines, each under a name of its own.
class ReducerTable {
public:
  void add(const ReducerRef &reducer);
  void addThoseOf(const Kernel &kernel);
  /// `sum` or `@span`.
  std::string spelling(const Reducer &reducer) const;
  ArrayRef<const Reducer *> reducers() const { return ordered; }

private:
  std::vector<const Reducer *> ordered;
  llvm::DenseMap<const Reducer *, std::string> names;
  NameSet taken;
};

void printReducer(const Reducer &reducer, const ReducerTable &table,
                  llvm::raw_ostream &os);
void printKernel(const Kernel &kernel, const ReducerTable &table,
                 llvm::raw_ostream &os);
/// ` from("node" Conv, ...)`, or nothing.
void printSourceNodes(const Location &location, llvm::raw_ostream &os);
/// The braces of a script, and what is between them.
void printSteps(ArrayRef<Step> steps, llvm::raw_ostream &os);

/// Large constants go to `weights`, or are elided if that is null.
void printModule(const Module &module, WeightsWriter *weights,
                 llvm::raw_ostream &os);

} // namespace plait
