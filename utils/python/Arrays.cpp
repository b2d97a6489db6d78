#include "utils/python/Arrays.h"

#include "utils/driver/Npy.h"

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

namespace plait::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

/// Takes over a new reference, or throws the pending exception if it is null.
nb::object checked(PyObject *object) {
  if (!object)
    throw nb::python_error();
  return nb::steal(object);
}

PyArrayObject *asArray(nb::handle object) {
  return reinterpret_cast<PyArrayObject *>(object.ptr());
}

/// A new reference, for the functions of NumPy that steal one.
PyArray_Descr *newDescriptor(DType dtype) {
  return reinterpret_cast<PyArray_Descr *>(numpyType(dtype).release().ptr());
}

std::optional<DType> elementType(nb::handle array) {
  // The numbers of NumPy's own types are fixed, so each is looked up once.
  static std::array<std::optional<DType>, NPY_NTYPES_LEGACY> known;
  const PyArray_Descr *descriptor = PyArray_DESCR(asArray(array));
  auto number = static_cast<size_t>(descriptor->type_num);
  if (number >= known.size()) {
    if (StringRef(descriptor->typeobj->tp_name).ends_with("bfloat16"))
      return DType::BF16;
    return std::nullopt;
  }
  if (!known[number])
    known[number] =
        dtypeOfNumpy(descriptor->kind, PyArray_ITEMSIZE(asArray(array)));
  return known[number];
}

nb::object convertToArray(nb::handle value, StringRef name) {
  try {
    return checked(PyArray_FROM_O(value.ptr()));
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError))
      throw;
    fail({}, "input '{0}' is not an array: {1}", name,
         fromPython(nb::str(error.value())));
  }
}

Array describe(nb::object object, DType dtype) {
  PyArrayObject *array = asArray(object);
  return {std::move(object), PyArray_DATA(array), dtype,
          ArrayRef(PyArray_DIMS(array), PyArray_NDIM(array))};
}

/// A writable array over `data`, or over memory of its own if that is null.
Array newArray(DType dtype, ArrayRef<int64_t> shape, void *data) {
  return describe(
      checked(PyArray_NewFromDescr(
          &PyArray_Type, newDescriptor(dtype), static_cast<int>(shape.size()),
          shape.data(), nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr)),
      dtype);
}

} // namespace

void importNumpy() {
  if (PyArray_ImportNumPyAPI() < 0)
    throw nb::python_error();
}

nb::str toPython(StringRef name) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(
      name.data(), static_cast<Py_ssize_t>(name.size()), "surrogateescape")));
}

std::string fromPython(nb::handle name) {
  if (!nb::isinstance<nb::str>(name))
    fail({}, "expected a str, found {0}", nb::repr(name).c_str());
  auto bytes = nb::borrow<nb::bytes>(checked(
      PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

nb::object numpyType(DType dtype) {
  // These references last as long as the process.
  static std::array<nb::handle, UINT8_MAX + 1> known;
  nb::handle &type = known[static_cast<uint8_t>(dtype)];
  if (!type.is_valid()) {
    nb::object name =
        toPython(format("{0}{1}", numpyKind(dtype), bytesOf(dtype)));
    if (dtype == DType::BF16)
      name = nb::module_::import_("ml_dtypes").attr("bfloat16");
    type = nb::module_::import_("numpy").attr("dtype")(name).release();
  }
  return nb::borrow(type);
}

Array Array::from(nb::handle value, StringRef name) {
  nb::object object = PyArray_Check(value.ptr()) ? nb::borrow(value)
                                                 : convertToArray(value, name);
  std::optional<DType> dtype = elementType(object);
  if (!dtype)
    fail({},
         "input '{0}' has elements of type {1}; expected floats, integers or "
         "booleans",
         name, fromPython(nb::str(nb::object(object.attr("dtype")))));
  if (!PyArray_ISCARRAY_RO(asArray(object)))
    object = checked(PyArray_FromArray(asArray(object), newDescriptor(*dtype),
                                       NPY_ARRAY_CARRAY_RO));
  return describe(std::move(object), *dtype);
}

Tensor Array::toTensor() const {
  Tensor tensor = Tensor::allocate(dtype, shape);
  std::copy_n(static_cast<const char *>(data), tensor.bytes(),
              static_cast<char *>(tensor.mutableData()));
  return tensor;
}

nb::object viewOf(const Tensor &tensor) {
  auto *copy = new Tensor(tensor);
  nb::capsule owner(
      copy, [](void *held) noexcept { delete static_cast<Tensor *>(held); });
  nb::object array =
      newArray(copy->dtype(), copy->shape(), copy->mutableData()).object;
  PyArray_CLEARFLAGS(asArray(array), NPY_ARRAY_WRITEABLE);
  if (PyArray_SetBaseObject(asArray(array), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

/// A block that an array is using. It may outlive its pool.
struct ArrayPool::Loan {
  std::weak_ptr<ArrayPool> lender;
  Tensor block;

  static void end(void *pointer) noexcept {
    std::unique_ptr<Loan> loan(static_cast<Loan *>(pointer));
    std::shared_ptr<ArrayPool> pool = loan->lender.lock();
    if (!pool)
      return;
    pool->blocks.push_back(std::move(loan->block));
    if (pool->blocks.size() > pool->limit)
      pool->blocks.erase(pool->blocks.begin());
  }
};

Tensor ArrayPool::takeBlock(int64_t bytes) {
  // The newest is the likeliest to be in a cache still.
  auto found = llvm::find_if(llvm::reverse(blocks), [&](const Tensor &block) {
    return block.bytes() == bytes;
  });
  if (found == blocks.rend())
    return Tensor::allocate(DType::U8, {bytes});
  Tensor block = std::move(*found);
  blocks.erase(std::next(found).base());
  return block;
}

Array ArrayPool::make(DType dtype, ArrayRef<int64_t> shape, int64_t bytes) {
  return bytes < smallestBlock ? newArray(dtype, shape, nullptr)
                               : lend(takeBlock(bytes), dtype, shape);
}

Array ArrayPool::lend(Tensor block, DType dtype, ArrayRef<int64_t> shape) {
  auto *loan = new Loan{weak_from_this(), std::move(block)};
  nb::capsule owner(loan, Loan::end);
  Array array = newArray(dtype, shape, loan->block.mutableData());
  if (PyArray_SetBaseObject(asArray(array.object), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

} // namespace plait::python
