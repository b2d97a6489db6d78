#include "frontend/Import.h"
#include "utils/driver/Load.h"

#include <gtest/gtest.h>

namespace plait {
namespace {

TEST(OperatorsPage, EndsWithTheImportersTable) {
  auto page = readSource(PLAIT_DOCS "/operators.md");
  std::string table = describeOnnxOperators();
  EXPECT_TRUE(StringRef(page->text).ends_with(table))
      << "docs/operators.md must end with:\n\n"
      << table;
}

} // namespace
} // namespace plait
