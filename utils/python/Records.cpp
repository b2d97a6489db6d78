#include "utils/python/Records.h"

#include "ir/graph/Builder.h"
#include "ir/support/Locating.h"
#include "utils/python/Exprs.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

namespace plait::python {
namespace {

/// A dataclass, and the members that its positional fields stand for. They are
/// all the members, in their order.
template <typename... Members>
constexpr auto record(const char *name, Members... members) {
  return std::pair(name, std::tuple(members...));
}

template <typename T>
constexpr auto recordOf = nullptr;
// clang-format off
template <> constexpr auto recordOf<Type> = record("Type", &Type::dtype, &Type::shape);
template <> constexpr auto recordOf<Buffer> = record("Buffer", &Buffer::name, &Buffer::type);
template <> constexpr auto recordOf<Access> = record("Access", &Access::buffer, &Access::indices);
template <> constexpr auto recordOf<Axis> = record("Axis", &Axis::name, &Axis::kind, &Axis::extent, &Axis::binding);
template <> constexpr auto recordOf<For> = record("For", &For::var, &For::extent, &For::kind, &For::body);
template <> constexpr auto recordOf<Block> = record("Block", &Block::name, &Block::axes, &Block::guards,
                                                    &Block::targets, &Block::reducer, &Block::values);
template <> constexpr auto recordOf<Alloc> = record("Alloc", &Alloc::buffer, &Alloc::isRolling);
template <> constexpr auto recordOf<Store> = record("Store", &Store::target, &Store::value);
template <> constexpr auto recordOf<If> = record("If", &If::condition, &If::thenBody, &If::elseBody);
template <> constexpr auto recordOf<While> = record("While", &While::condition, &While::body);
template <> constexpr auto recordOf<Prefetch> = record("Prefetch", &Prefetch::address, &Prefetch::distance,
                                                       &Prefetch::isStreaming);
template <> constexpr auto recordOf<ScalarParameter> = record("Scalar", &ScalarParameter::name, &ScalarParameter::dtype);
template <> constexpr auto recordOf<Requirement> = record("Requirement", &Requirement::condition, &Requirement::message);
template <> constexpr auto recordOf<Kernel> = record("Kernel", &Kernel::name, &Kernel::stage, &Kernel::inputs,
                                                     &Kernel::outputs, &Kernel::sizes, &Kernel::scalars,
                                                     &Kernel::requirements, &Kernel::body, &Kernel::location);

template <typename T> constexpr auto wordsOf = nullptr;
template <> constexpr std::array wordsOf<LoopKind> = {"serial", "parallel", "vectorized", "unrolled"};
template <> constexpr std::array wordsOf<Axis::Kind> = {"spatial", "reduce"};
template <> constexpr std::array wordsOf<Kernel::Stage> = {"unscheduled", "scheduled", "lowered"};
// clang-format on

nb::object classNamed(const char *name) {
  return nb::module_::import_("plait.ir").attr(name);
}

[[noreturn]] void expected(StringRef what, nb::handle found) {
  fail({}, "expected {0}, found {1}", what, nb::repr(found).c_str());
}

void requireInstance(nb::handle object, const char *name) {
  if (!nb::isinstance(object, classNamed(name)))
    expected(format("a plait.ir.{0}", name), object);
}

bool isSequence(nb::handle object) {
  return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
}

/// By default a type is a record.
template <typename T>
struct Codec {
  static nb::object encode(const T &value) {
    auto construct = [&](auto... members) {
      return classNamed(recordOf<T>.first)(write(value.*members)...);
    };
    return std::apply(construct, recordOf<T>.second);
  }
  static T decode(nb::handle object) {
    requireInstance(object, recordOf<T>.first);
    nb::object fields = object.attr("__match_args__");
    size_t next = 0;
    // A braced list is evaluated in order.
    auto construct = [&]<typename... Members>(Members T::*...) {
      return T{read<Members>(nb::getattr(object, fields[next++]))...};
    };
    return std::apply(construct, recordOf<T>.second);
  }
};

template <typename T>
  requires std::is_enum_v<T>
struct Codec<T> {
  static nb::object encode(T value) {
    return nb::str(wordsOf<T>[static_cast<size_t>(value)]);
  }
  static T decode(nb::handle object) {
    for (auto [position, word] : llvm::enumerate(wordsOf<T>))
      if (nb::str(word).equal(object))
        return static_cast<T>(position);
    expected(format("one of {0}",
                    llvm::make_range(wordsOf<T>.begin(), wordsOf<T>.end())),
             object);
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static nb::object encode(const std::vector<T> &items) {
    nb::list list;
    for (const T &item : items)
      list.append(write(item));
    return nb::tuple(list);
  }
  static std::vector<T> decode(nb::handle object) {
    if (!isSequence(object))
      expected("a list or a tuple", object);
    std::vector<T> items;
    for (nb::handle item : object)
      items.push_back(read<T>(item));
    return items;
  }
};

template <>
struct Codec<DType> {
  static nb::object encode(DType dtype) { return toPython(nameOf(dtype)); }
  static constexpr auto decode = dtypeFrom;
};

template <>
struct Codec<std::string> {
  static constexpr auto encode = toPython;
  static constexpr auto decode = fromPython;
};

template <>
struct Codec<bool> {
  static nb::object encode(bool flag) { return nb::bool_(flag); }
  static bool decode(nb::handle object) {
    return convert<bool>(object, "a flag", "True or False");
  }
};

template <>
struct Codec<double> {
  static nb::object encode(double number) { return nb::float_(number); }
  static double decode(nb::handle object) {
    return convert<double>(object, "an attribute", "a number");
  }
};

template <>
struct Codec<Expr> {
  static nb::object encode(const Expr &value) { return nb::cast(value); }
  static Expr decode(nb::handle object) { return exprFrom(object); }
};

template <>
struct Codec<Index> {
  static nb::object encode(const Index &index) {
    return index.isConstant() ? nb::cast(index.constantTerm())
                              : nb::cast(Expr::index(index));
  }
  static constexpr auto decode = indexFrom;
};

template <>
struct Codec<Location> {
  static nb::object encode(const Location &location) {
    return location.isKnown() ? nb::cast(location) : nb::none();
  }
  static Location decode(nb::handle object) {
    return object.is_none()
               ? Location()
               : convert<Location>(object, "a location", "a Location or None");
  }
};

template <>
struct Codec<ReducerRef> {
  static nb::object encode(const ReducerRef &reducer) {
    return reducer ? nb::cast(ReducerHandle{reducer}) : nb::none();
  }
  static ReducerRef decode(nb::handle object) {
    if (object.is_none())
      return nullptr;
    return convert<ReducerHandle>(object, "the reducer", "a Reducer or None")
        .reducer;
  }
};

template <>
struct Codec<Stmt> {
  static nb::object encode(const Stmt &stmt) {
    nb::object object =
        std::visit([](const auto &node) { return write(node); }, stmt.node());
    object.attr("location") = write(stmt.location());
    return object;
  }

  static Stmt decode(nb::handle object) {
    constexpr unsigned maxDepth = 256;
    thread_local unsigned depth = 0;
    requireInstance(object, "Stmt");
    Location location = read<Location>(object.attr("location"));
    llvm::scope_exit leave([] { --depth; });
    if (++depth > maxDepth)
      fail(location, "statements nest more than {0} levels deep", maxDepth);
    return {locating(location, [&] { return decodeNode(object); }), location};
  }

  template <size_t Position = 0>
  static Stmt::Node decodeNode(nb::handle object) {
    if constexpr (Position == std::variant_size_v<Stmt::Node>) {
      expected("a statement", object);
    } else {
      using T = std::variant_alternative_t<Position, Stmt::Node>;
      if (nb::isinstance(object, classNamed(recordOf<T>.first)))
        return read<T>(object);
      return decodeNode<Position + 1>(object);
    }
  }
};

template <>
struct Codec<Attribute> {
  static nb::object encode(const Attribute &attribute) {
    return std::visit([](const auto &value) { return write(value); },
                      attribute);
  }
  static Attribute decode(nb::handle object) {
    auto isReal = [](nb::handle item) {
      return !nb::isinstance<Expr>(item) && isFloat(exprFrom(item).dtype());
    };
    if (nb::isinstance<nb::str>(object))
      return fromPython(object);
    if (nb::isinstance<nb::bool_>(object))
      return Index(read<bool>(object));
    if (!isSequence(object))
      return isReal(object) ? Attribute(read<double>(object))
                            : read<Index>(object);
    for (nb::handle item : object)
      if (isReal(item))
        return read<std::vector<double>>(object);
    return read<std::vector<Index>>(object);
  }
};

template <>
struct Codec<Attributes> {
  static nb::object encode(const Attributes &attributes) {
    nb::dict object;
    for (const auto &[name, value] : attributes)
      object[toPython(name)] = write(value);
    return object;
  }
  static Attributes decode(nb::handle object) {
    Attributes attributes;
    for (auto [name, value] : convert<nb::dict>(object, "attributes", "a dict"))
      attributes[fromPython(name)] = read<Attribute>(value);
    return attributes;
  }
};

/// Makes one object for each value, however often it is used.
class FuncWriter {
public:
  nb::object region(const Region &body) {
    nb::object parameters = values(body.parameters());
    nb::list nodes;
    for (const Node *each : body.nodes())
      nodes.append(node(*each));
    return classNamed("Region")(parameters, nb::tuple(nodes),
                                values(body.results()));
  }

private:
  nb::object node(const Node &source) {
    nb::list regions;
    for (const Region *inner : source.regions())
      regions.append(region(*inner));
    return classNamed("Node")(
        toPython(source.isCall() ? "call" : source.op->name),
        source.isCall() ? write(source.callee) : nb::none(),
        values(source.operands()), write(source.attributes),
        values(source.results()), nb::tuple(regions), write(source.location));
  }

  nb::object values(ArrayRef<Value *> list) {
    nb::list objects;
    for (const Value *value : list) {
      nb::object &object = known[value];
      if (!object.is_valid())
        object = classNamed("Value")(write(value->name), write(value->type),
                                     value->constant ? viewOf(*value->constant)
                                                     : nb::none());
      objects.append(object);
    }
    return nb::tuple(objects);
  }

  llvm::DenseMap<const Value *, nb::object> known;
};

class FuncReader {
public:
  FuncReader(Module &module, Region &body) : builder(module, body) {}

  void region(nb::handle body) {
    for (nb::handle parameter : body.attr("parameters"))
      known[parameter.ptr()] =
          builder.place().addParameter(fromPython(parameter.attr("name")),
                                       read<Type>(parameter.attr("type")));
    for (nb::handle each : body.attr("nodes")) {
      requireInstance(each, "Node");
      builder.location = read<Location>(each.attr("location"));
      locating(builder.location, [&] { node(each); });
    }
    builder.place().terminator().setOperands(values(body.attr("results")));
  }

private:
  void node(nb::handle source) {
    if (nb::len(nb::getattr(source, "regions")) > 0)
      unsupported({}, "a node with regions cannot be built from Python");
    std::vector<Value *> operands = values(source.attr("operands"));
    auto attributes = read<Attributes>(source.attr("attributes"));
    nb::object callee = source.attr("callee");
    Node *made = callee.is_none()
                     ? builder.create(fromPython(source.attr("op")), operands,
                                      attributes)
                     : builder.call(fromPython(callee), operands, attributes);
    nb::tuple results(nb::object(source.attr("results")));
    if (results.size() != made->results().size())
      fail({}, "this node has {0} results, not {1}", made->results().size(),
           results.size());
    for (auto [position, result] : llvm::enumerate(made->results())) {
      result->name = fromPython(results[position].attr("name"));
      known[results[position].ptr()] = result;
    }
  }

  std::vector<Value *> values(nb::handle objects) {
    std::vector<Value *> list;
    for (nb::handle object : objects) {
      requireInstance(object, "Value");
      Value *&value = known[object.ptr()];
      std::string name = fromPython(object.attr("name"));
      nb::object constant = object.attr("constant");
      if (!value && constant.is_none())
        fail({}, "%{0} is not defined in this function before its use",
             spelled(name));
      if (!value)
        value = builder.module.addConstant(
            name, Array::from(constant, name).toTensor());
      list.push_back(value);
    }
    return list;
  }

  Builder builder;
  llvm::DenseMap<PyObject *, Value *> known;
};

} // namespace

template <typename T>
nb::object write(const T &value) {
  return Codec<T>::encode(value);
}

template <typename T>
T read(nb::handle object) {
  return Codec<T>::decode(object);
}

template nb::object write(const DType &);
template nb::object write(const Access &);
template nb::object write(const Kernel &);
template nb::object write(const Type &);
template nb::object write(const std::vector<Type> &);
template nb::object write(const std::vector<std::string> &);
template Access read(nb::handle);
template Attribute read(nb::handle);
template Attributes read(nb::handle);
template Kernel read(nb::handle);
template Type read(nb::handle);
template std::vector<DType> read(nb::handle);
template std::vector<Expr> read(nb::handle);
template std::vector<Type> read(nb::handle);
template std::vector<std::string> read(nb::handle);

nb::object writeFunc(const Func &func) {
  return classNamed("Func")(write(func.name), FuncWriter().region(func.body),
                            write(func.resultNames), write(func.location));
}

void readFunc(nb::handle object, Module &module) {
  requireInstance(object, "Func");
  Func &func = module.addFunc(fromPython(object.attr("name")));
  func.location = read<Location>(object.attr("location"));
  locating(func.location, [&] {
    func.resultNames =
        read<std::vector<std::string>>(object.attr("result_names"));
    FuncReader(module, func.body).region(object.attr("body"));
    if (func.resultNames.size() != func.body.results().size())
      fail({}, "@{0} names {1} results, but has {2}", spelled(func.name),
           func.resultNames.size(), func.body.results().size());
  });
}

} // namespace plait::python
