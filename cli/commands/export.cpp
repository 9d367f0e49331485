#include <algorithm>
#include <array>

#include "commands/commands.hpp"
#include "destination.hpp"
#include "model.hpp"
#include "planish/crvo.hpp"
#include "planish/epcontext.hpp"
#include "planish/file.hpp"
#include "planish/nnef.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

/// What the command line says, for whichever format is written.
struct Job {
  ModelSettings model;
  Destination destination;
  std::string path;
  NnefOptions nnef;
  /// For EPContext: another provider's engine and its name, or else where ours goes.
  std::string engine_file;
  std::string provider;
  bool embeds = true;
};

void write_epcontext(const Job& job) {
  if (job.engine_file.empty() != job.provider.empty()) refuse("--engine and --source go together");
  if (job.engine_file.empty()) {
    if (!job.embeds) job.destination.check(job.path + ".planish");
    ModelSettings model = job.model;
    return model.open().save_epcontext(job.path, job.embeds, job.destination.may_overwrite());
  }
  if (!job.embeds || job.model.asks_for_build()) refuse("with --engine, nothing is built and it is embedded");
  job.destination.write(job.path, wrap_engine(job.model.source(), load_bytes(job.engine_file), job.provider,
                                              {.dims = job.model.dims()}));
}

void write_crvo(const Job& job) {
  if (!job.model.dims().empty()) refuse("--dim does not apply to crvo, which holds the model as it is");
  job.destination.write(job.path, to_crvo(parse(job.model.source())));
}

void write_nnef(const Job& job) {
  NnefOptions options = job.nnef;
  options.dims = job.model.dims();
  export_nnef(parse(job.model.source()), job.path, options, job.destination.may_overwrite());
}

struct Writer {
  std::string_view format;
  void (*write)(const Job&);
};

constexpr std::array kWriters{Writer{"crvo", write_crvo}, Writer{"epcontext", write_epcontext},
                              Writer{"nnef", write_nnef}};

const Writer& find_writer(const std::string& format) {
  const auto* const found = std::ranges::find(kWriters, format, &Writer::format);
  if (found != kWriters.end()) return *found;
  std::vector<std::string> formats;
  for (const Writer& writer : kWriters) formats.emplace_back(writer.format);
  refuse(fmt::format("expected {}, got \"{}\"", joined(formats, " or "), format));
}

class Export final : public Command {
 public:
  Usage usage() override {
    Usage usage{"export", "Write a model in another format"};
    usage.options.required("--to", "FORMAT", "nnef, epcontext or crvo",
                           [this](const std::string& format) { writer_ = &find_writer(format); });
    usage.options.required("-o,--output", "FILE", "The file to write", store_in(job_.path));
    usage.options.optional("--batch", "SIZE", "For NNEF; the symbol N by default",
                           [this](const std::string& size) { job_.nnef.batch = parse_integer(size, 1); });
    usage.options.optional("--dialect", "NAME", "For NNEF: tract, the default, or khronos",
                           [this](const std::string& name) {
                             if (name != "tract" && name != "khronos")
                               refuse(fmt::format("expected tract or khronos, got \"{}\"", name));
                             job_.nnef.dialect = name == "tract" ? NnefDialect::tract : NnefDialect::khronos;
                           });
    usage.options.flag("--no-embed", "For EPContext: put the engine in FILE.planish, beside the model",
                       [this] { job_.embeds = false; });
    usage.options.optional("--engine", "FILE", "For EPContext: wrap this engine, which something else built",
                           store_in(job_.engine_file));
    usage.options.optional("--source", "NAME", "The provider that runs it, such as TensorrtExecutionProvider",
                           store_in(job_.provider));
    job_.destination.declare(usage.options);
    job_.model.declare(usage.options);
    return usage;
  }

  Report run() override {
    const bool has_engine_options =
        job_.model.asks_for_build() || !job_.embeds || !job_.engine_file.empty() || !job_.provider.empty();
    if (has_engine_options && writer_->write != write_epcontext) {
      refuse(fmt::format("{} holds no engine, so the options for one do not apply", writer_->format));
    }
    job_.destination.check(job_.path);
    writer_->write(job_);
    return {fmt::format("wrote {} as {}\n", printable(job_.path), writer_->format),
            Json::object({{"file", job_.path}, {"format", writer_->format}})};
  }

 private:
  Job job_;
  const Writer* writer_ = nullptr;
};

}  // namespace

std::unique_ptr<Command> export_command() {
  return std::make_unique<Export>();
}

}  // namespace planish::cli
