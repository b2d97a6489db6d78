#pragma once

#include "ir/support/Error.h"

namespace plait {

/// The parts of `source` between lines of `// -----` or `# -----`. Each keeps
/// its line numbers.
std::vector<std::shared_ptr<const SourceFile>>
splitSource(const SourceFile &source);

/// Runs `work`, and throws unless it fails just as a comment in `source` says:
/// `expected-error @+1 {{part of the message}}`. The offset in lines is
/// optional, and an error without a position in a text matches any. With no
/// such comment, `work` has to succeed.
void verifyDiagnostics(const std::shared_ptr<const SourceFile> &source,
                       function_ref<void()> work);

} // namespace plait
