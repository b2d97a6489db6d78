#pragma once

#include "ir/support/Error.h"

namespace plait {

/// Calls `visit` with the name and the content of each member of a ZIP or
/// ZIP64 archive, stored or deflated. Errors call the archive `label`.
void forEachZipMember(
    StringRef archive, StringRef label,
    function_ref<void(StringRef name, StringRef content)> visit);

/// The same, but a member comes in small pieces, one at least.
void forEachZipPiece(StringRef archive, StringRef label,
                     function_ref<void(StringRef name, StringRef piece)> visit);

} // namespace plait
