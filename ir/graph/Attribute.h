#pragma once

#include "ir/arith/Index.h"

#include <variant>

namespace plait {

/// A compile-time argument of an operator, a call or a schedule primitive.
/// Every integer is an `Index`, so it may be symbolic. An empty list is a list
/// of indices.
using Attribute = std::variant<Index, double, std::string, std::vector<Index>,
                               std::vector<double>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

} // namespace plait
