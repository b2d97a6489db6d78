#pragma once

#include "frontend/Import.h"

namespace plait {

/// Does to the entry function of a parsed module what the importer does to a
/// model: fixes shapes and dimensions, and makes inputs constants. Other
/// functions are inlined, and kernels keep their symbols.
std::unique_ptr<Module> specialize(std::unique_ptr<Module> source,
                                   const ImportOptions &options);

} // namespace plait
