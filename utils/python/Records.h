// Copies between the IR and the dataclasses of `plait/ir.py`. Python thus holds
// no pointer into a module.

#pragma once

#include "ir/Module.h"
#include "utils/python/Arrays.h"

namespace plait::python {

/// Records.cpp instantiates these for the types that other files need.
template <typename T>
nb::object write(const T &value);
template <typename T>
T read(nb::handle object);

nb::object writeFunc(const Func &func);
/// Adds the function and its constants to `module`, checking each node.
void readFunc(nb::handle object, Module &module);

} // namespace plait::python
