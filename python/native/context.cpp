#include "context.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>

#include "device.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

/// Names as Python strings, so that a call needs one lookup of a known hash for each, and makes none.
class Names {
 public:
  explicit Names(const std::vector<TensorInfo>& infos) {
    for (const TensorInfo& info : infos) {
      PyObject* name = to_str(info.name).release().ptr();
      PyUnicode_InternInPlace(&name);
      names_.push_back(nb::steal(name));
      indices_[names_.back()] = names_.size() - 1;
    }
  }

  nb::handle operator[](size_t index) const { return names_[index]; }
  std::optional<size_t> find(nb::handle name) const {
    PyObject* const position = PyDict_GetItem(indices_.ptr(), name.ptr());
    return position == nullptr ? std::nullopt : std::optional(PyLong_AsSize_t(position));
  }

 private:
  std::vector<nb::object> names_;
  nb::dict indices_;
};

/// Unlike `cancel`, it also stops a run that has not begun yet.
struct StopFlag {
  std::atomic<bool> is_set = false;
};

class PythonContext {
 public:
  PythonContext(Context context, const ContextOptions& options)
      : context_(std::move(context)),
        stream_(options.stream),
        input_names_(engine().inputs()),
        output_names_(engine().outputs()),
        held_inputs_(engine().inputs().size() + engine().overridable_inputs().size()),
        held_buffers_(engine().outputs().size()) {
    for (size_t i = 0; i < engine().outputs().size(); ++i) {
      const auto feeds_state = [&](const auto& pair) { return pair.second == engine().outputs()[i].name; };
      if (std::ranges::none_of(options.state, feeds_state)) returned_.push_back(i);
    }
  }
  PythonContext(const PythonContext&) = delete;
  PythonContext& operator=(const PythonContext&) = delete;

  const Engine& engine() const { return context_.engine(); }
  Context& context() { return context_; }

  nb::dict run(nb::handle inputs, nb::handle out, nb::handle timeout) {
    return run_with(inputs, out, run_options(timeout));
  }

  nb::dict run_until(nb::handle inputs, const StopFlag& stop) {
    const auto poll = [&] {
      if (stop.is_set) throw Error(ErrorCode::cancelled, "the run was cancelled");
    };
    poll();
    return run_with(inputs, nb::none(), {.poll = poll});
  }

  nb::dict run_with(nb::handle inputs, nb::handle out, const RunOptions& options) {
    const Call call(*this);
    set_inputs(to_dict(inputs));
    if (!out.is_none()) set_buffers(to_dict(out));
    without_gil([&] { context_.run_with(options); });
    nb::dict outputs;
    for (const size_t i : returned_) outputs[output_names_[i]] = output(i);
    return outputs;
  }

  nb::dict get_state() {
    const Call call(*this);
    return from_values(context_.get_state());
  }

  void set_state(nb::handle values) {
    const Call call(*this);
    nb::list holders;
    context_.set_state(to_inputs(engine(), values, holders));
  }

  void truncate_state(nb::handle name, int64_t axis, int64_t length) {
    const Call call(*this);
    context_.truncate_state(from_str(name), axis, length);
  }

  Profile profile(nb::handle mapping, const ProfileOptions& options) {
    const Call call(*this);
    nb::list holders;
    const std::vector<Input> inputs = to_inputs(engine(), mapping, holders);
    return without_gil([&] { return planish::profile(context_, inputs, options); });
  }

  void reset_state() {
    const Call call(*this);
    context_.reset_state();
  }

  void prepare(const std::map<std::string, Shape>& shapes) {
    const Call call(*this);
    without_gil([&] { context_.prepare(shapes); });
  }

  size_t workspace_bytes() {
    const Call call(*this);
    return context_.workspace_bytes();
  }

 private:
  /// One Python call is several on the context, and no other thread may come between them. The GIL guards
  /// the flag.
  class Call {
   public:
    explicit Call(PythonContext& owner) : owner_(owner) {
      if (std::exchange(owner.busy_, true)) {
        throw Error(ErrorCode::context_busy,
                    "the context is in use; give each thread its own, or call the engine's run");
      }
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      owner_.context_.clear();
      for (nb::object& held : owner_.held_inputs_) held.reset();
      for (nb::object& held : owner_.held_buffers_) held.reset();
      owner_.busy_ = false;
    }

   private:
    PythonContext& owner_;
  };

  void set_inputs(const nb::dict& inputs) {
    for (const auto [name, object] : inputs) {
      const std::optional<size_t> known = input_names_.find(name);
      const size_t index = known ? *known : engine().input_index(from_str(name));
      const TensorInfo& info = engine().input(index);
      held_inputs_[index] = nb::borrow(object);
      std::optional<TensorView> view = direct_view(object, info.dtype);
      if (!view) view = device_view(object, info, stream_);
      if (view) {
        context_.set_input(index, *view);
      } else {
        context_.set_input(index, to_value(object, info, held_inputs_[index]));
      }
    }
  }

  void set_buffers(const nb::dict& buffers) {
    for (const auto [name, object] : buffers) {
      const std::optional<size_t> known = output_names_.find(name);
      const size_t index = known ? *known : engine().output_index(from_str(name));
      const TensorInfo& info = engine().outputs()[index];
      held_buffers_[index] = nb::borrow(object);
      const std::optional<TensorView> remote =
          direct_view(object, info.dtype) ? std::nullopt : device_view(object, info, stream_);
      if (!remote) {
        const std::span<std::byte> memory = output_buffer(object, info);
        context_.set_output(index, memory.data(), memory.size());
      } else if (remote->dtype() == info.dtype) {
        context_.set_output(index, const_cast<void*>(remote->raw()), remote->byte_size(), Device::cuda);
      } else {
        throw Error(ErrorCode::invalid_input, "the buffer for output \"" + info.name + "\" must be " +
                                                  std::string(to_string(info.dtype)) + ", not " +
                                                  std::string(to_string(remote->dtype())));
      }
    }
  }

  nb::object output(size_t index) {
    // The output's device cannot be used to tell this: an empty tensor has no address, so the context got no
    // buffer.
    if (held_buffers_[index].is_valid() &&
        !direct_view(held_buffers_[index], engine().outputs()[index].dtype)) {
      return filled_device_part(held_buffers_[index], context_.output(index));
    }
    const Value& value = context_.output_value(index);
    if (held_buffers_[index].is_valid()) return filled_part(held_buffers_[index], value.tensor());
    return is_cheap_to_copy(value) ? from_value(value) : from_value(context_.take_output(index));
  }

  Context context_;
  void* stream_;
  Names input_names_;
  Names output_names_;
  /// The outputs that are not state.
  std::vector<size_t> returned_;
  /// What a run reads and writes, kept alive while other threads may change the caller's dicts.
  std::vector<nb::object> held_inputs_;
  std::vector<nb::object> held_buffers_;
  bool busy_ = false;
};

}  // namespace

nb::object make_context(const Engine& engine, const ContextOptions& options) {
  Context context = without_gil([&] { return engine.context(options); });
  return nb::cast(new PythonContext(std::move(context), options), nb::rv_policy::take_ownership);
}

DType to_cache_type(const std::string& name) {
  if (name == "fp32" || name == "fp16") return name == "fp32" ? DType::float32 : DType::float16;
  if (name == "int8") return DType::int8;
  throw Error(ErrorCode::invalid_option, "kv_cache_type must be fp32, fp16 or int8, not \"" + name + "\"");
}

Profile profile_context(nb::handle context, nb::handle inputs, const ProfileOptions& options) {
  return nb::cast<PythonContext&>(context).profile(inputs, options);
}

void bind_context(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& self) { return self.is_set.load(); },
          [](StopFlag& self, bool value) { self.is_set = value; });
  module.def("run_until", &PythonContext::run_until);
  nb::class_<PythonContext>(module, "Context", "The working memory and state for one caller at a time.")
      .def("run", &PythonContext::run, "inputs"_a, nb::kw_only(), "out"_a = nb::none(),
           "timeout"_a = nb::none(),
           "Runs on a dict of inputs, and returns a dict of outputs that the caller owns.")
      .def("get_state", &PythonContext::get_state, "Copies of the state, under the names of its inputs.")
      .def("set_state", &PythonContext::set_state, "values"_a, "Copies these values into the state.")
      .def("truncate_state", &PythonContext::truncate_state, "name"_a, "axis"_a, "length"_a,
           "Keeps the first `length` positions along an axis of one state.")
      .def("reset_state", &PythonContext::reset_state, "Makes the next run start from zeros.")
      .def("prepare", &PythonContext::prepare, "shapes"_a = nb::dict(),
           "Picks kernels and takes memory for these input shapes, ahead of the first run at them.")
      .def(
          "cancel", [](PythonContext& self) { self.context().cancel(); },
          "Stops the run in progress, from any thread.")
      .def_prop_ro("engine", [](const PythonContext& self) { return self.engine(); })
      .def_prop_ro("threads", [](PythonContext& self) { return self.context().threads(); })
      .def_prop_ro("workspace_bytes", &PythonContext::workspace_bytes);
}

}  // namespace planish::python
