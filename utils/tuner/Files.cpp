#include "utils/tuner/Files.h"

#include "ir/support/Output.h"
#include "ir/text/Text.h"
#include "utils/tuner/Tuner.h"

#include "llvm/Support/FileSystem.h"

namespace plait {
namespace tuner {

ScheduleFile readTunedFile(StringRef path) {
  ScheduleFile file = parseScheduleFile(readSource(path));
  if (!file.tunedFor)
    fail({}, "'{0}' is not a file that 'plait tune' wrote", path);
  return file;
}

std::optional<ScheduleFile> readEarlierRun(StringRef path,
                                           const TunedFor &conditions) {
  if (isStream(path))
    fail({}, "cannot tune into '{0}': a search rewrites its file as it goes",
         path);
  uint64_t size = 0;
  if (llvm::sys::fs::file_size(path, size) || size == 0)
    return std::nullopt;
  try {
    ScheduleFile file = readTunedFile(path);
    return file.tunedFor == conditions ? std::optional(file) : std::nullopt;
  } catch (const Error &error) {
    fail(error.location,
         "{0}; remove the file, or give the output another name",
         error.message);
  }
}

void writeTunedFile(StringRef path, const ScheduleFile &file) {
  writeFile(path, [&](llvm::raw_ostream &os) {
    print(file, os << versionLine() << "\n");
  });
}

} // namespace tuner

void mergeTunedFiles(ArrayRef<std::string> paths, StringRef output) {
  if (paths.empty())
    fail({}, "there are no files to merge");
  ScheduleFile merged = tuner::readTunedFile(paths.front());
  for (const std::string &path : paths.drop_front()) {
    ScheduleFile file = tuner::readTunedFile(path);
    if (file.tunedFor != merged.tunedFor)
      fail({},
           "'{0}' and '{1}' are not shards of one search: their 'tuned' lines "
           "must name the same CPU, threads, options and inputs",
           paths.front(), path);
    for (const PlanEntry &entry : file.plan)
      if (llvm::none_of(merged.plan, [&](const PlanEntry &known) {
            return known.site == entry.site && known.name == entry.name;
          }))
        merged.plan.push_back(entry);
    for (const HashedScript &entry : file.hashed)
      if (llvm::none_of(merged.hashed, [&](const HashedScript &known) {
            return known.hash == entry.hash;
          }))
        merged.hashed.push_back(entry);
  }
  tuner::writeTunedFile(output, merged);
}

} // namespace plait
