// What a program shows to the outside: the `plait_model` for the runtime, and
// the C functions of a library.

#include "codegen/Program.h"
#include "codegen/emit/Emit.h"
#include "codegen/emit/Unit.h"
#include "codegen/runtime/Runtime.h"

namespace plait {
namespace {

using llvm::Constant;
using Constants = std::vector<Constant *>;

/// Elements of eight bytes each make an array as well as a struct.
Constant *record(Unit &unit, ArrayRef<Constant *> fields) {
  return llvm::ConstantStruct::getAnon(unit.context, fields);
}

Constant *addArray(Unit &unit, ArrayRef<Constant *> elements) {
  return unit.addConstant(record(unit, elements));
}

llvm::GlobalVariable *defineConstant(Unit &unit, StringRef name,
                                     Constant *value) {
  return new llvm::GlobalVariable(
      unit.module, value->getType(),
      /*isConstant=*/true, llvm::GlobalValue::ExternalLinkage, value, name);
}

int64_t codeOf(const Index &dimension, const Plan &plan) {
  if (const std::string *name = dimension.asVar();
      name && llvm::is_contained(plan.symbols, *name))
    return PlaitFirstSymbol -
           (llvm::find(plan.symbols, *name) - plan.symbols.begin());
  return dimension.asConstant().value_or(PlaitComputedDimension);
}

/// An array of `plait_port`.
Constant *addPorts(Unit &unit, const Plan &plan, ArrayRef<Port> ports,
                   ArrayRef<Value *> values) {
  Constants records;
  for (auto [port, value] : llvm::zip(ports, values)) {
    Constants dimensions;
    for (const Index &dimension : value->type.shape)
      dimensions.push_back(unit.builder.getInt64(codeOf(dimension, plan)));
    records.push_back(record(
        unit, {unit.addString(quoted(port.name)), unit.addString(typeOf(port)),
               unit.builder.getInt64(static_cast<int64_t>(port.dtype)),
               unit.builder.getInt64(bytesOf(port.dtype)),
               unit.builder.getInt64(dimensions.size()),
               addArray(unit, dimensions)}));
  }
  return addArray(unit, records);
}

/// Defines a function that other programs see, and enters it.
llvm::Function *enterExport(Unit &unit, const llvm::Twine &name,
                            llvm::Type *result,
                            ArrayRef<llvm::Type *> parameters) {
  llvm::Function *function = unit.define(name, result, parameters);
  function->setVisibility(llvm::Function::DefaultVisibility);
  unit.enter(function);
  return function;
}

/// Ends `function` by handing its arguments, after `leading`, to the entry of
/// `plait_runtime` at `offset`.
void forward(Unit &unit, llvm::Function *function, size_t offset,
             std::vector<llvm::Value *> leading = {}) {
  llvm::IRBuilder<> &builder = unit.builder;
  llvm::append_range(leading, llvm::make_pointer_range(function->args()));
  llvm::SmallVector<llvm::Type *> types;
  for (llvm::Value *argument : leading)
    types.push_back(argument->getType());
  llvm::Value *callee = builder.CreateLoad(
      builder.getPtrTy(), builder.CreatePtrAdd(unit.external("plait_runtime"),
                                               builder.getInt64(offset)));
  llvm::Type *result = function->getReturnType();
  llvm::Value *value = builder.CreateCall(
      llvm::FunctionType::get(result, types, /*isVarArg=*/false), callee,
      leading);
  builder.CreateRet(result->isVoidTy() ? nullptr : value);
}

/// Defines the `plait_library`.
llvm::GlobalVariable *defineLibrary(Unit &unit, ArrayRef<std::string> models) {
  llvm::PointerType *pointer = unit.builder.getPtrTy();
  Constants list;
  for (const std::string &name : models) {
    list.push_back(unit.external(name));
    // The linker passes this on to the definition.
    llvm::cast<llvm::GlobalValue>(list.back())
        ->setVisibility(llvm::GlobalValue::HiddenVisibility);
  }
  list.push_back(llvm::ConstantPointerNull::get(pointer));
  Constant *fields[] = {
      unit.builder.getInt64(PlaitFormatVersion),
      llvm::cast<Constant>(
          unit.module.getOrInsertFunction("plait_pick", pointer, pointer)
              .getCallee()),
      addArray(unit, list)};
  static_assert(std::size(fields) * sizeof(int64_t) == sizeof(plait_library));
  return defineConstant(unit, librarySymbol, record(unit, fields));
}

} // namespace

void emitDescriptor(Unit &unit, const Plan &plan, llvm::Function *entry) {
  auto number = [&](uint64_t value) { return unit.builder.getInt64(value); };
  const Description &description = plan.description;
  Constants symbols, dtypes;
  for (const std::string &symbol : plan.symbols)
    symbols.push_back(unit.addString(spelled(symbol)));
  for (int64_t code = 0; code <= UINT8_MAX; ++code)
    if (std::optional<DType> dtype = dtypeWithCode(code)) {
      dtypes.resize(code, number(0));
      dtypes.push_back(unit.addString(nameOf(*dtype)));
    }
  std::string encoded = description.encode();

  Constant *fields[] = {unit.external("plait_runtime"),
                        entry,
                        unit.external(weightTableSymbol),
                        unit.addString(unit.target.cpu),
                        number(featureMask(unit.target)),
                        number(description.inputs.size()),
                        number(description.outputs.size()),
                        number(description.states),
                        number(symbols.size()),
                        addPorts(unit, plan, description.inputs, plan.inputs),
                        addPorts(unit, plan, description.outputs, plan.outputs),
                        addArray(unit, symbols),
                        number(dtypes.size()),
                        addArray(unit, dtypes),
                        number(encoded.size()),
                        unit.addString(encoded)};
  static_assert(std::size(fields) * sizeof(int64_t) == sizeof(plait_model));
  defineConstant(unit, modelSymbol, record(unit, fields));
}

void emitWeightTable(Unit &unit, ArrayRef<int64_t> offsets) {
  llvm::IRBuilder<> &builder = unit.builder;
  Constants table;
  for (int64_t offset : offsets)
    table.push_back(llvm::cast<Constant>(builder.CreatePtrAdd(
        unit.external(weightDataSymbol), builder.getInt64(offset))));
  defineConstant(unit, weightTableSymbol, record(unit, table))
      ->setVisibility(llvm::GlobalValue::HiddenVisibility);
}

void emitExports(Unit &unit, StringRef prefix, ArrayRef<std::string> models,
                 bool isShared) {
  llvm::IRBuilder<> &builder = unit.builder;
  llvm::Type *pointer = builder.getPtrTy(), *integer = builder.getInt32Ty(),
             *nothing = builder.getVoidTy();
  llvm::GlobalVariable *library = defineLibrary(unit, models);
  if (!isShared)
    library->setVisibility(llvm::GlobalValue::HiddenVisibility);

  enterExport(unit, prefix + "_cpu", pointer, {});
  builder.CreateRet(unit.call("plait_picked_name", pointer, {library}));
  llvm::Function *create =
      enterExport(unit, prefix + "_create", pointer, {integer});
  forward(unit, create, offsetof(plait_interface, create),
          {unit.call("plait_pick", pointer, {library})});
  forward(
      unit,
      enterExport(unit, prefix + "_run", integer, {pointer, pointer, pointer}),
      offsetof(plait_interface, run));
  forward(unit, enterExport(unit, prefix + "_error", pointer, {pointer}),
          offsetof(plait_interface, error));
  forward(unit, enterExport(unit, prefix + "_reset", nothing, {pointer}),
          offsetof(plait_interface, reset));
  forward(unit, enterExport(unit, prefix + "_destroy", nothing, {pointer}),
          offsetof(plait_interface, destroy));
}

} // namespace plait
