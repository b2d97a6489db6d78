#include "codegen/Program.h"
#include "codegen/emit/Emit.h"
#include "codegen/emit/Unit.h"
#include "codegen/library/Linker.h"
#include "codegen/library/Weights.h"
#include "ir/support/Output.h"

#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/Path.h"

#include <gnu/lib-names.h>

namespace plait {
namespace {

/// An object file for any CPU of the architecture of `target`.
std::string compileBaseline(const Target &target,
                            function_ref<void(Unit &)> emit) {
  Target baseline = target;
  baseline.features.clear();
  Unit unit(baseline, Unit::Effort::Least);
  emit(unit);
  return unit.finish(Unit::Format::Object);
}

/// Variants name their kernels alike, so each becomes an object that shows only
/// its `plait_model`, as `name`.
std::string addVariant(Linker &linker, const Variant &variant, StringRef name,
                       WeightPool &weights) {
  std::vector<std::string> objects = {
      linker.add(compileBaseline(variant.target, [&](Unit &unit) {
        emitWeightTable(unit, weights.add(variant.weights));
      }))};
  for (const std::string &object : variant.objects)
    objects.push_back(linker.add(object));
  return linker.merge(objects, {{modelSymbol, name}});
}

std::vector<std::string> addObjects(Linker &linker, const Program &program,
                                    StringRef prefix, bool isShared) {
  WeightPool weights;
  std::vector<std::string> objects, models;
  for (const auto &variant : program.variants) {
    models.push_back(format("{0}_{1}", modelSymbol, models.size()));
    objects.push_back(addVariant(linker, *variant, models.back(), weights));
  }
  const Target &target = program.variants.front()->target;
  objects.push_back(linker.add(compileBaseline(target, [&](Unit &unit) {
    emitExports(unit, prefix, models, isShared);
  })));
  objects.push_back(linker.add(architectureOf(target).runtime));
  objects.push_back(linker.add([&](llvm::raw_ostream &os) {
    weights.write(architectureOf(target), os);
  }));
  return objects;
}

void writeArchive(StringRef object, StringRef name, llvm::raw_ostream &os) {
  checkLinking(llvm::writeArchiveToStream(
      os, llvm::NewArchiveMember(llvm::MemoryBufferRef(object, name)),
      llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
      /*Deterministic=*/true, /*Thin=*/false));
}

void writeLibrary(const Program &program, StringRef prefix, StringRef extension,
                  llvm::raw_ostream &os) {
  Linker linker(architectureOf(program.variants.front()->target));
  bool isShared = extension != ".a" && extension != ".o";
  std::vector<std::string> objects =
      addObjects(linker, program, prefix, isShared);
  std::unique_ptr<llvm::MemoryBuffer> linked =
      mapFile(isShared ? linker.linkShared(objects) : linker.merge(objects));
  if (extension == ".a")
    writeArchive(linked->getBuffer(), prefix.str() + ".o", os);
  else
    os << linked->getBuffer();
}

} // namespace

void saveLibrary(const Program &program, StringRef path, StringRef prefix) {
  std::string name =
      prefix.empty() ? toIdentifier(llvm::sys::path::stem(path)) : prefix.str();
  if (!isIdentifier(name))
    fail({}, "the prefix {0} is not a C identifier", quoted(name));
  if (systemDefines(LIBC_SO, name + "_create"))
    fail({}, "the C library has a function {0}_create; give another prefix",
         name);
  llvm::SmallString<128> header(path);
  llvm::sys::path::replace_extension(header, "h");
  if (header == path)
    fail({}, "cannot write a library to '{0}', where its header goes", path);
  auto writeCode = [&](llvm::raw_ostream &os) {
    writeLibrary(program, name, llvm::sys::path::extension(path), os);
  };
  auto writeHeader = [&](llvm::raw_ostream &os) {
    os << headerFor(program, name);
  };
  writeFiles({{header, writeHeader}, {path, writeCode}});
}

} // namespace plait
