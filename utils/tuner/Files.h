#pragma once

#include "ir/text/ScheduleFile.h"

namespace plait::tuner {

/// Throws unless a search wrote the file.
ScheduleFile readTunedFile(StringRef path);
/// What an earlier search under the same conditions left at `path`, if any.
/// Throws if what is there is no search's, and so must not be replaced.
std::optional<ScheduleFile> readEarlierRun(StringRef path,
                                           const TunedFor &conditions);
void writeTunedFile(StringRef path, const ScheduleFile &file);

} // namespace plait::tuner
