#pragma once

namespace plait {

/// A sequence that is an input or output is its items, stacked and padded to
/// the largest, and then an `i64[items, rank]` of their shapes, whose name is
/// that of the sequence with this suffix.
inline constexpr char sizesSuffix[] = "#sizes";

/// An optional is its content, and then a `bool[]` that says whether there is
/// one, whose name has this suffix.
inline constexpr char presenceSuffix[] = "#present";

} // namespace plait
