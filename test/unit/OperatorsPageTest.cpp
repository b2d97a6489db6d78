#include "frontend/Import.h"
#include "utils/driver/Load.h"

#include "llvm/Support/Path.h"

#include <gtest/gtest.h>

namespace plait {
namespace {

TEST(OperatorsPage, EndsWithTheImportersTable) {
  StringRef folder = llvm::sys::path::parent_path(__FILE__);
  auto page = readSource(folder.str() + "/../../docs/operators.md");
  std::string table = describeOnnxOperators();
  EXPECT_TRUE(StringRef(page->text).ends_with(table))
      << "docs/operators.md must end with:\n\n"
      << table;
}

} // namespace
} // namespace plait
