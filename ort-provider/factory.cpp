// The two functions that ONNX Runtime looks up in the library, and the factory that they pass.
#include <atomic>
#include <memory>

#include "planish/epcontext.hpp"
#include "provider.hpp"

namespace planish::provider {
namespace {

/// The library can be registered under several names, and logs until the last is gone.
std::atomic<int> factory_count;

OrtStatus* offer_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t count,
                     OrtEpDevice** offers, size_t room, size_t* offer_count) noexcept {
  *offer_count = 0;
  for (const OrtHardwareDevice* device : std::span(devices, count)) {
    if (room == 0 || ort->HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    *offer_count = 1;
    return ort->GetEpApi()->CreateEpDevice(factory, device, nullptr, nullptr, offers);
  }
  return nullptr;
}

template <class Thing>
OrtStatus* give_none(Thing** result) {
  *result = nullptr;
  return nullptr;
}

OrtEpFactory* make_factory() {
  auto* const factory = new OrtEpFactory{};
  factory->ort_version_supported = ORT_API_VERSION;
  factory->GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory->GetVendor = [](const OrtEpFactory*) noexcept { return "Planish"; };
  factory->GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory->GetVersion = [](const OrtEpFactory*) noexcept {
    static const std::string release(version());
    return release.c_str();
  };
  factory->GetSupportedDevices = offer_cpu;
  factory->CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                         size_t, const OrtSessionOptions* options, const OrtLogger* logger,
                         OrtEp** provider) noexcept {
    return guarded([&] { *provider = std::make_unique<Provider>(options, logger).release(); });
  };
  factory->ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };

  // Tensors are in ordinary memory, so there is nothing to allocate, transfer or synchronise.
  factory->CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                                OrtAllocator** allocator) noexcept { return give_none(allocator); };
  factory->ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory->CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    return give_none(transfer);
  };
  factory->IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  factory->CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                          OrtSyncStreamImpl** stream) noexcept { return give_none(stream); };
  return factory;
}

}  // namespace
}  // namespace planish::provider

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* logger, OrtEpFactory** factories, size_t room,
                                        size_t* count) {
  using namespace planish::provider;
  *count = 0;
  ort = base->GetApi(ORT_API_VERSION);
  if (ort == nullptr) {
    return base->GetApi(1)->CreateStatus(
        ORT_NOT_IMPLEMENTED,
        ("Planish's provider needs ONNX Runtime 1." + std::to_string(ORT_API_VERSION) + " or later").c_str());
  }
  if (room == 0) return ort->CreateStatus(ORT_INVALID_ARGUMENT, "there is no room for Planish's factory");
  return guarded([&] {
    factories[(*count)++] = make_factory();
    ++factory_count;
    planish::set_log_sink(
        [logger](planish::Severity severity, std::string_view message) { log(logger, severity, message); });
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  if (--planish::provider::factory_count == 0) planish::set_log_sink(nullptr);
  delete factory;
  return nullptr;
}
