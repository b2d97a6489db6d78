#include "utils/python/Exprs.h"

#include "ir/verify/Verifier.h"
#include "utils/python/Records.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace plait::python {
namespace {

/// Whatever walks an expression recurses, and a Python loop easily makes one
/// deep enough to overflow the stack.
constexpr int64_t maxExprSize = 4096;

bool isA(nb::handle value, const char *module, const char *type) {
  return nb::isinstance(value, nb::module_::import_(module).attr(type));
}

DType naturalType(nb::handle number) {
  if (nb::isinstance<nb::bool_>(number) || isA(number, "numpy", "bool_"))
    return DType::Bool;
  if (isA(number, "numbers", "Integral"))
    return DType::I64;
  if (isA(number, "numbers", "Real"))
    return DType::F32;
  fail({}, "expected an expression or a number, found {0}",
       nb::repr(number).c_str());
}

Scalar literal(nb::handle number, DType dtype) {
  DType natural = naturalType(number);
  if (natural == DType::Bool && dtype == DType::Bool)
    return Scalar::fromInt(dtype, static_cast<bool>(nb::bool_(number)));
  double real = 0;
  if (natural != DType::Bool && isFloat(dtype) && nb::try_cast(number, real))
    return Scalar::fromDouble(dtype, real);
  if (natural == DType::I64 && isInteger(dtype)) {
    int64_t integer = 0;
    uint64_t large = 0;
    if (dtype == DType::U64 && nb::try_cast(number, large))
      return Scalar::fromInt(dtype, static_cast<int64_t>(large));
    if (dtype != DType::U64 && nb::try_cast(number, integer) &&
        Scalar::fromInt(dtype, integer).toInt() == integer)
      return Scalar::fromInt(dtype, integer);
  }
  fail({}, "{0} is not a value of type {1}", nb::repr(number).c_str(), dtype);
}

Expr limited(Expr value) {
  // An index counts as one node, however deep its atoms nest.
  int64_t size = value.size();
  if (const Index *index = value.asIndex())
    index->forEachAtom([&](const Atom &) { ++size; });
  if (size > maxExprSize)
    fail({},
         "this expression has more than {0} operations; store a part of it in "
         "a buffer, or use a reduction",
         maxExprSize);
  return value;
}

/// Numbers take the type of the expressions that they meet.
Expr applyOp(ScalarOp op, ArrayRef<nb::handle> operands) {
  size_t conditions = op == ScalarOp::Select && !operands.empty() ? 1 : 0;
  std::optional<DType> common;
  if (infoOf(op).domain == ScalarOpInfo::Domain::Floats)
    common = DType::F32;
  for (nb::handle operand : operands.drop_front(conditions)) {
    if (nb::isinstance<Expr>(operand)) {
      common = nb::cast<const Expr &>(operand).dtype();
      break;
    }
    if (naturalType(operand) == DType::F32)
      common = DType::F32;
  }
  std::vector<Expr> values;
  for (nb::handle operand : operands)
    values.push_back(
        exprFrom(operand, values.size() < conditions ? DType::Bool : common));
  return limited(Expr::op(op, std::move(values)));
}

Expr trueDivide(nb::handle lhs, nb::handle rhs) {
  Expr quotient = applyOp(ScalarOp::Div, {lhs, rhs});
  if (!isFloat(quotient.dtype()))
    fail({}, "'/' is for floats; use '//' on integers, or cast them");
  return quotient;
}

Expr floorDivide(nb::handle lhs, nb::handle rhs) {
  Expr quotient = applyOp(ScalarOp::Div, {lhs, rhs});
  return isFloat(quotient.dtype()) ? Expr::op(ScalarOp::Floor, {quotient})
                                   : quotient;
}

/// A cast or a scalar operation, by the name that it has in the text.
Expr call(const std::string &name, const std::vector<nb::handle> &operands) {
  if (std::optional<DType> dtype = dtypeNamed(name)) {
    if (operands.size() != 1)
      fail({}, "a cast takes 1 operand, found {0}", operands.size());
    bool keepsItsType = nb::isinstance<Expr>(operands[0]) ||
                        naturalType(operands[0]) == DType::Bool;
    return limited(Expr::cast(
        *dtype, exprFrom(operands[0], keepsItsType ? std::nullopt : dtype)));
  }
  for (const ScalarOpInfo &info : scalarOps())
    if (info.name == name)
      return applyOp(info.op, operands);
  fail({}, "there is no function '{0}'", name);
}

std::vector<std::string> functionNames() {
  std::vector<std::string> names;
  for (const ScalarOpInfo &info : scalarOps())
    names.push_back(info.name.str());
  for (int64_t code = 0; code <= UINT8_MAX; ++code)
    if (std::optional<DType> dtype = dtypeWithCode(code))
      names.push_back(nameOf(*dtype).str());
  return names;
}

bool truthOf(const Expr &value) {
  if (std::optional<Scalar> known = value.asConstant())
    return known->toDouble() != 0;
  fail(callerLocation(),
       "only the running kernel knows the value of {0}; use fn.select for "
       "'if', and '&', '|' and '~' for 'and', 'or' and 'not'",
       value);
}

std::string operationOf(const Expr &value) {
  if (std::optional<ScalarOp> op = value.asOp())
    return infoOf(*op).name.str();
  static constexpr const char *kinds[] = {
      "constant", "index", "parameter", "load", "", "cast", "fail"};
  return kinds[static_cast<size_t>(value.kind())];
}

void bindOperators(nb::class_<Expr> &type) {
  auto define = [&](const std::string &method, auto operation, bool reflects) {
    auto forward = [=](nb::handle self, nb::handle other) {
      return atCaller([&] { return operation(self, other); });
    };
    auto backward = [=](nb::handle self, nb::handle other) {
      return forward(other, self);
    };
    type.def(format("__{0}__", method).c_str(), forward, nb::arg().none());
    if (reflects)
      type.def(format("__r{0}__", method).c_str(), backward, nb::arg().none());
  };
  using enum ScalarOp;
  for (ScalarOp op :
       {Add, Sub, Mul, Mod, Pow, And, Or, Xor, Eq, Ne, Lt, Le, Gt, Ge})
    define(
        infoOf(op).name.str(),
        [op](nb::handle lhs, nb::handle rhs) {
          return applyOp(op, {lhs, rhs});
        },
        !isComparison(op));
  define("truediv", trueDivide, true);
  define("floordiv", floorDivide, true);
  for (auto [method, op] :
       {std::pair("__neg__", Neg), {"__abs__", Abs}, {"__invert__", Not}})
    type.def(method, [op](nb::handle self) {
      return atCaller([&] { return applyOp(op, self); });
    });
}

void bindExpr(nb::module_ &module) {
  nb::class_<Expr> type(module, "Expr");
  type.def_prop_ro("dtype", [](const Expr &e) { return write(e.dtype()); })
      .def_prop_ro("op", operationOf)
      .def_prop_ro("operands", [](const Expr &e) { return e.operands().vec(); })
      .def_prop_ro("access",
                   [](const Expr &e) {
                     return e.asLoad() ? write(*e.asLoad()) : nb::none();
                   })
      .def("__bool__", truthOf)
      .def("__repr__", [](const Expr &e) { return toPython(e.str()); });
  bindOperators(type);
  type.attr("__hash__") = nb::none();
  // A NumPy scalar then leaves its operators to this class.
  type.attr("__array_ufunc__") = nb::none();

  module.def("symbol", [](nb::handle name) {
    return atCaller([&] { return Expr::index(Index::var(fromPython(name))); });
  });
  module.def("parameter", [](nb::handle name, nb::handle dtype) {
    return atCaller(
        [&] { return Expr::parameter(dtypeFrom(dtype), fromPython(name)); });
  });
  module.def("failure", [](nb::handle message, nb::handle dtype) {
    return atCaller(
        [&] { return Expr::failure(dtypeFrom(dtype), fromPython(message)); });
  });
  module.def("element", [](nb::handle access, nb::handle dtype) {
    return atCaller([&] {
      return limited(Expr::load(dtypeFrom(dtype), read<Access>(access)));
    });
  });
  module.def(
      "expr",
      [](nb::handle value, nb::handle dtype) {
        return atCaller([&] { return exprFrom(value, dtypeFrom(dtype)); });
      },
      nb::arg().none(), nb::arg());
  module.def("call", [](const std::string &name, const nb::tuple &operands) {
    std::vector<nb::handle> handles;
    for (nb::handle operand : operands)
      handles.push_back(operand);
    return atCaller([&] { return call(name, handles); });
  });
  module.attr("function_names") = functionNames();
}

ReducerHandle makeReducer(nb::handle name, nb::handle left, nb::handle right,
                          nb::handle identity, nb::handle results) {
  auto reducer = std::make_shared<Reducer>(
      Reducer{.name = fromPython(name),
              .left = read<std::vector<std::string>>(left),
              .right = read<std::vector<std::string>>(right),
              .results = read<std::vector<Expr>>(results),
              .location = callerLocation()});
  for (const Expr &value : read<std::vector<Expr>>(identity)) {
    if (!value.asConstant())
      fail({}, "an identity must be a constant, found {0}", value);
    reducer->identity.push_back(*value.asConstant());
  }
  verify(*reducer);
  return {reducer};
}

void bindReducer(nb::module_ &module) {
  nb::class_<ReducerHandle>(module, "Reducer")
      .def_prop_ro("name", [](const ReducerHandle &self) {
        return toPython(self.reducer->name);
      });
  module.def("builtin_reducer", [](const std::string &name, nb::handle dtypes) {
    return atCaller([&] {
      return ReducerHandle{
          builtinReducer(name, read<std::vector<DType>>(dtypes))};
    });
  });
  module.def("reducer", [](nb::handle name, nb::handle left, nb::handle right,
                           nb::handle identity, nb::handle results) {
    return atCaller(
        [&] { return makeReducer(name, left, right, identity, results); });
  });
  module.attr("reducer_names") = std::vector<std::string>(
      builtinReducerNames().begin(), builtinReducerNames().end());
}

} // namespace

Location callerLocation() {
  nb::object place = nb::module_::import_("plait._caller").attr("caller")();
  std::string text(nb::cast<size_t>(place[1]) - 1, '\n');
  size_t offset = text.size() + nb::cast<size_t>(place[2]);
  text += fromPython(place[3]);
  return {std::make_shared<SourceFile>(SourceFile{fromPython(place[0]), text}),
          offset};
}

DType dtypeFrom(nb::handle name) {
  std::optional<DType> dtype;
  if (nb::isinstance<nb::str>(name))
    dtype = dtypeNamed(fromPython(name));
  if (!dtype)
    fail({}, "expected an element type such as 'f32' or 'u8', found {0}",
         nb::repr(name).c_str());
  return *dtype;
}

Expr exprFrom(nb::handle value, std::optional<DType> wanted) {
  if (nb::isinstance<Expr>(value))
    return nb::cast<Expr>(value);
  return Expr::constant(literal(value, wanted.value_or(naturalType(value))));
}

Index indexFrom(nb::handle value) {
  Expr expr = exprFrom(value, DType::I64);
  if (!isInteger(expr.dtype()))
    fail({}, "expected an integer, found a value of type {0}", expr.dtype());
  return toIndex(expr);
}

void bindExprs(nb::module_ &module) {
  nb::class_<Location>(module, "Location")
      .def_prop_ro("nodes",
                   [](const Location &location) {
                     nb::list names;
                     for (const Location::Node &node : location.nodes)
                       names.append(toPython(node.name));
                     return names;
                   })
      .def("__repr__", [](const Location &l) { return toPython(l.str()); });
  module.def("here", callerLocation);
  module.def("refuse", [](nb::handle message) {
    fail(callerLocation(), "{0}", fromPython(message));
  });
  bindExpr(module);
  bindReducer(module);
}

} // namespace plait::python
