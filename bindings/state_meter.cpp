#include "state_meter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <unordered_map>
#include <utility>
#include <vector>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace pymcts {
namespace {

// The first few steps are all sampled. After them, sampling takes one part in kTimeShare of the
// time, and the clock is read once in kMostSkipped / 2 steps.
constexpr uint32_t kFirstSamples = 6;
constexpr int kTimeShare = 300;
constexpr uint32_t kMostSkipped = 64;
constexpr size_t kSamplesKept = 16;

// Python counts its small objects, but not their bytes. This is a typical size.
constexpr double kSmallObjectBytes = 64;

// Of the whole process. Only glibc tells what malloc has handed out.
double heap_bytes() {
  const auto objects = py::handle(PySys_GetObject("getallocatedblocks"))().cast<double>();
  double bytes = kSmallObjectBytes * objects;
#ifdef __GLIBC__
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  bytes += static_cast<double>(heap.uordblks) + static_cast<double>(heap.hblkhd);
#endif
  return bytes;
}

// Whether the object's size and references tell all that it holds: it is one of Python's own types,
// or of a class that Python code derived from one.
bool is_transparent(PyObject* object) {
  static const destructor of_python_class =
      reinterpret_cast<PyTypeObject*>(py::module_::import("random").attr("Random").ptr())
          ->tp_dealloc;
  const PyTypeObject* type = Py_TYPE(object);
  while (type->tp_dealloc == of_python_class) type = type->tp_base;
  const std::array known{&PyTuple_Type,     &PyList_Type,       &PyDict_Type,     &PySet_Type,
                         &PyFrozenSet_Type, &PyLong_Type,       &PyFloat_Type,    &PyUnicode_Type,
                         &PyBytes_Type,     &PyBaseObject_Type, &PyByteArray_Type};
  return std::ranges::find(known, type) != known.end();
}

// Finds the objects that would be freed with a state: those whose references all come from others
// of them. So it never enters what is shared, such as a game's tables or an earlier state.
class Ownership {
 public:
  // The caller holds the only reference to a new state.
  explicit Ownership(py::handle state) {
    meet(state.ptr());
    size_t next = 0;
    while (next < owned_.size()) enter(owned_[next++]);  // which adds to `owned_`
    // What is left is shared or in a cycle. A tuple is in one only through a mutable object.
    has_hidden_parts |= std::ranges::any_of(missing_, [](const auto& entry) {
      PyObject* object = entry.first;
      return entry.second > 0 && PyObject_IS_GC(object) && !PyTuple_Check(object) &&
             !PyType_Check(object);
    });
  }

  double bytes() const {
    const py::handle size_of = PySys_GetObject("getsizeof");
    double total = 0;
    for (const py::object& object : owned_) total += size_of(object, 0).cast<double>();
    return total;
  }

  bool has_hidden_parts = false;

 private:
  void meet(PyObject* object) {
    const Py_ssize_t references = Py_REFCNT(object);
    if (references == 1 || --missing_.try_emplace(object, references).first->second == 0) {
      owned_.push_back(py::reinterpret_borrow<py::object>(object));
    }
  }

  void enter(py::handle object) {
    if (PyObject_IS_GC(object.ptr()) != 0) {
      const auto visit = [](PyObject* referent, void* self) {
        static_cast<Ownership*>(self)->meet(referent);
        return 0;
      };
      Py_TYPE(object.ptr())->tp_traverse(object.ptr(), visit, this);
    }
    if (is_transparent(object.ptr())) return;
    if (py::isinstance<py::array>(object)) {
      const auto array = py::reinterpret_borrow<py::array>(object);
      // The array keeps its base alive. Our own reference to that must not be counted.
      if (PyObject* base = array.base().ptr(); base != nullptr) meet(base);
      if (array.dtype().kind() != 'O') return;
    }
    has_hidden_parts = true;
  }

  std::vector<py::object> owned_;
  std::unordered_map<PyObject*, Py_ssize_t> missing_;  // references that have not been met
};

void remember(std::deque<double>& samples, double sample) {
  samples.push_back(sample);
  if (samples.size() > kSamplesKept) samples.pop_front();
}

// Without the highest and the lowest `share` of the samples, rounded up. 0 if none are left.
double trimmed_mean(const std::deque<double>& samples, double share) {
  std::vector sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  const auto cut = static_cast<ptrdiff_t>(std::ceil(share * static_cast<double>(sorted.size())));
  const ptrdiff_t kept = std::ssize(sorted) - 2 * cut;
  if (kept <= 0) return 0;
  return std::reduce(sorted.begin() + cut, sorted.end() - cut) / static_cast<double>(kept);
}

}  // namespace

bool StateMeter::begin_sample() {
  // At random, since a game's steps may come in a rhythm: a move, then its outcome.
  const bool is_early = samples_ < kFirstSamples;
  countdown_ = 1 + (is_early ? 0 : random_.below(std::min(++gaps_, kMostSkipped)));
  const Clock::time_point start = Clock::now();
  if (!is_early && start < due_) return false;
  reads_heap_ = has_hidden_parts_;
  if (reads_heap_) heap_before_ = heap_bytes();
  cost_ = Clock::now() - start;
  return true;
}

void StateMeter::end_sample(py::handle state) {
  const Clock::time_point start = Clock::now();
  if (reads_heap_) remember(growth_, heap_bytes() - heap_before_);
  const Ownership ownership(state);
  has_hidden_parts_ |= ownership.has_hidden_parts;
  remember(owned_, ownership.bytes());
  // Another thread or the garbage collector may have changed the heap meanwhile.
  bytes_ = static_cast<size_t>(std::max(trimmed_mean(owned_, 0), trimmed_mean(growth_, 0.25)));
  ++samples_;
  const Clock::time_point end = Clock::now();
  due_ = end + kTimeShare * (cost_ + (end - start));
}

}  // namespace pymcts
