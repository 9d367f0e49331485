// A profile as JSON: in full, and as a trace.
#include "profile/steps.hpp"
#include "profile/views.hpp"

namespace planish::cli {
namespace {

Json rate_json(double amount, const ProfileStep& step) {
  return amount > 0 ? Json(giga_rate(amount, step)) : Json();
}

Json measured_members(const ProfileStep& step) {
  return {{"kernel", kernel_label(step)},
          {"is_reference", step.is_reference},
          {"calls", step.calls},
          {"median_seconds", step.median_seconds},
          {"fastest_seconds", step.fastest_seconds},
          {"flops", step.flops},
          {"bytes", step.bytes},
          {"gflops_per_second", rate_json(step.flops, step)},
          {"gbytes_per_second", rate_json(step.bytes, step)}};
}

Json step_json(const ProfileStep& step) {
  std::vector<Json> nodes;
  for (const SourceNode& node : step.nodes) {
    nodes.push_back(Json::object({{"index", node.index}, {"name", node.name}, {"op", node.op}}));
  }
  Json members = measured_members(step);
  members.update({{"op", step.op}, {"nodes", nodes}, {"output_shapes", step.output_shapes}});
  return members;
}

}  // namespace

Json profile_members(const Profile& profile) {
  std::vector<Json> steps;
  for (const ProfileStep& step : profile.steps) steps.push_back(step_json(step));
  std::vector<Json> kernels;
  for (const ProfileStep& total : totals_by_kernel(profile)) kernels.push_back(measured_members(total));
  return {{"runs", profile.runs},
          {"median_seconds", profile.median_seconds},
          {"fastest_seconds", profile.fastest_seconds},
          {"between_steps_seconds", profile.between_steps_seconds},
          {"steps", steps},
          {"kernels", kernels}};
}

Json profile_trace(const Profile& profile) {
  constexpr double kMicroseconds = 1e6;
  std::vector<Json> events;
  for (const ProfileEvent& event : profile.timeline) {
    const ProfileStep& step = profile.steps[event.step];
    const Json details =
        Json::object({{"step", event.step}, {"kernel", kernel_label(step)}, {"output", shapes_label(step)}});
    events.push_back(Json::object({{"name", nodes_label(step)},
                                   {"cat", step.is_reference ? "reference" : "kernel"},
                                   {"ph", "X"},
                                   {"ts", event.start * kMicroseconds},
                                   {"dur", event.duration * kMicroseconds},
                                   {"pid", 1},
                                   {"tid", 1},
                                   {"args", details}}));
  }
  return Json::object({{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

}  // namespace planish::cli
