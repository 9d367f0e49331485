#include "planish/generator.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <utility>

#include "generation/decoder.hpp"
#include "generation/prompt_lookup.hpp"
#include "generation/refuse.hpp"
#include "generation/sampler.hpp"
#include "planish/path.hpp"

namespace planish {

using generation::refuse;

class Generator::Impl {
 public:
  struct Networks {
    Network decoder;
    std::optional<Network> first_decoder{}, encoder{};
  };

  Impl(const Networks& networks, generation::ModelConfig model_config, const GeneratorOptions& options)
      : config(std::move(model_config)),
        decoder(networks.decoder, networks.first_decoder ? &*networks.first_decoder : nullptr, config,
                options) {
    if (options.context_length > 0) config.context_length = options.context_length;
    if (!decoder.needs_encoder()) return;
    if (!networks.encoder)
      refuse(ErrorCode::invalid_model,
             "the decoder needs an encoder; give the folder that has encoder_model.onnx too");
    encoder_.emplace(build(*networks.encoder, options.build).context(options.context));
    encoder_inputs = encoder_->engine().inputs();
  }

  /// Holds the generator for one call, or throws `context_busy`.
  class Turn {
   public:
    explicit Turn(Impl& owner) : owner_(owner) {
      if (owner.busy_.test_and_set(std::memory_order_acquire))
        refuse(ErrorCode::context_busy, "the generator is in use; give each thread its own");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { owner_.busy_.clear(std::memory_order_release); }

    Impl* operator->() const { return &owner_; }

   private:
    Impl& owner_;
  };

  void encode(const std::vector<Input>& inputs) {
    if (!encoder_) refuse(ErrorCode::invalid_input, "the model has no encoder");
    is_cancelled = false;
    run_encoder(inputs);
    source_.clear();
    prompts_decoder_ = true;
  }

  void start(std::span<const int64_t> prompt, GenerateOptions options) {
    fill_in_defaults(options);
    if (options.max_tokens.value_or(0) < 0)
      refuse(ErrorCode::invalid_option, "max_tokens must be 0 or more, not {}", *options.max_tokens);
    Text text{generation::Sampler(options), options.stop.value_or(std::vector<int64_t>()),
              options.max_tokens.value_or(INT64_MAX)};
    check_tokens(prompt, "the prompt");
    is_cancelled = false;
    if (encoder_ && !prompts_decoder_ && (!prompt.empty() || source_.empty()))
      encode_tokens(std::exchange(prompt, {}));

    const bool needs_start = encoder_ && tokens.empty() && config.start_token &&
                             (prompt.empty() || prompt[0] != *config.start_token);
    if (needs_start) check_tokens({&*config.start_token, 1}, "decoder_start_token_id");
    const int64_t length = std::ssize(tokens) + std::ssize(prompt) + (needs_start ? 1 : 0);
    if (length == 0)
      refuse(ErrorCode::invalid_input,
             "the prompt is empty, and the generator holds no tokens to go on from");
    if (config.context_length > 0 &&
        length + std::min<int64_t>(text.tokens_left, 1) > config.context_length) {
      refuse(ErrorCode::invalid_input,
             "{} tokens, of which {} are the prompt, leave no room in the context length of {}", length,
             prompt.size(), config.context_length);
    }
    if (config.context_length > 0)
      text.tokens_left = std::min(text.tokens_left, config.context_length - length);
    text.length_to_restore = std::ssize(tokens);
    if (needs_start) tokens.push_back(*config.start_token);
    tokens.insert(tokens.end(), prompt.begin(), prompt.end());
    text_ = std::move(text);
  }

  std::optional<int64_t> next() {
    if (!text_ || text_->tokens_left == 0) return {};
    try {
      const int64_t token = choose(*text_);
      if (std::ranges::count(text_->stop, token) > 0) {
        text_.reset();
        return {};
      }
      tokens.push_back(token);
      --text_->tokens_left;
      text_->length_to_restore = std::ssize(tokens);
      return token;
    } catch (...) {
      rewind(text_->length_to_restore);
      throw;
    }
  }

  void rewind(int64_t length) {
    if (length < 0 || length > std::ssize(tokens))
      refuse(ErrorCode::invalid_input, "cannot rewind to {} tokens, since the generator holds {}", length,
             tokens.size());
    text_.reset();
    tokens.resize(length);
    decoder.truncate(length);
  }

  void reset() {
    rewind(0);
    decoder.set_encoding({});
    source_.clear();
    prompts_decoder_ = false;
  }

  generation::ModelConfig config;
  generation::Decoder decoder;
  std::vector<TensorInfo> encoder_inputs;
  std::vector<int64_t> tokens;
  std::atomic<bool> is_cancelled = false;

 private:
  /// What `start` has begun.
  struct Text {
    generation::Sampler sampler;
    std::vector<int64_t> stop;
    int64_t tokens_left;
    /// If a step fails.
    int64_t length_to_restore = 0;
    generation::PromptLookup lookup{};
  };

  void fill_in_defaults(GenerateOptions& options) const {
    const auto fill = [&](auto member) {
      if (!(options.*member)) options.*member = config.defaults.*member;
    };
    fill(&GenerateOptions::max_tokens);
    fill(&GenerateOptions::temperature);
    fill(&GenerateOptions::top_k);
    fill(&GenerateOptions::top_p);
    fill(&GenerateOptions::repetition_penalty);
    fill(&GenerateOptions::stop);
  }

  void check_tokens(std::span<const int64_t> given, std::string_view what) const {
    for (const int64_t token : given) {
      if (token < 0 || token >= decoder.vocabulary_size())
        refuse(ErrorCode::invalid_input, "{} has the token {}, which is outside the vocabulary of {}", what,
               token, decoder.vocabulary_size());
    }
  }

  RunOptions run_options() const {
    return {.poll = [this] {
      if (is_cancelled) refuse(ErrorCode::cancelled, "the generation was cancelled");
    }};
  }

  void run_encoder(const std::vector<Input>& inputs) {
    generation::Encoding encoding{encoder_->run(inputs, run_options())[0]};
    const auto mask = std::ranges::find(inputs, "attention_mask", &Input::name);
    if (mask != inputs.end()) encoding.mask = mask->value.tensor().clone();
    if (encoding.states.rank() != 3 || encoding.states.dim(0) != 1)
      refuse(ErrorCode::invalid_input, "a generator takes one sequence, but the encoder gave {}",
             to_string(encoding.states.shape()));
    rewind(0);
    decoder.set_encoding(std::move(encoding));
  }

  void encode_tokens(std::span<const int64_t> prompt) {
    std::vector<Input> inputs;
    for (const TensorInfo& info : encoder_inputs) {
      if (info.name != "input_ids" && info.name != "attention_mask")
        refuse(ErrorCode::invalid_input, "the encoder takes \"{}\" ({}), so give it that with encode first",
               info.name, to_string(info));
      inputs.emplace_back(info.name, info.name == "input_ids"
                                         ? generation::token_tensor(info, prompt)
                                         : generation::counted(info, {1, std::ssize(prompt)}, 1, 0));
    }
    if (prompt.empty())
      refuse(ErrorCode::invalid_input, "the prompt is empty, and the encoder has read nothing yet");
    if (config.context_length > 0 && std::ssize(prompt) > config.context_length)
      refuse(ErrorCode::invalid_input, "the prompt has {} tokens, but the context length is {}",
             prompt.size(), config.context_length);
    run_encoder(inputs);
    source_.assign(prompt.begin(), prompt.end());
  }

  int64_t choose(Text& text) {
    const RunOptions options = run_options();
    options.poll();
    const std::span<const int64_t> draft =
        decoder.has_logits_after(tokens)
            ? std::span<const int64_t>()
            : text.lookup.guess(tokens, source_, std::min(generation::kMaxDraft, text.tokens_left - 1));
    const int64_t token = text.sampler.choose(decoder.logits_after(tokens, draft, options), tokens);
    if (!draft.empty()) text.lookup.learn(token == draft.front());
    return token;
  }

  std::optional<Context> encoder_;
  /// The tokens that the encoder has read, if they came as a prompt.
  std::vector<int64_t> source_;
  bool prompts_decoder_ = false;
  std::optional<Text> text_;
  std::atomic_flag busy_;
};

namespace {

GeneratorOptions checked(const GeneratorOptions& options) {
  if (options.context_length < 0)
    refuse(ErrorCode::invalid_option, "context_length must be 0 or more, not {}", options.context_length);
  if (!options.context.state.empty())
    refuse(ErrorCode::invalid_option, "a generator finds its state itself, and takes none");
  return options;
}

/// optimum joins a decoder's two halves with an If, inside which a cache could not grow in place.
Generator::Impl::Networks halves_of(const Network& decoder) {
  const std::string name = "use_cache_branch";
  const auto flag = std::ranges::find(decoder.inputs(), name, &TensorInfo::name);
  if (flag == decoder.inputs().end() || !flag->shape) return {decoder};
  const auto half = [&](bool has_past) {
    return decoder.fix_input(name,
                             generation::counted(*flag, Shape(flag->shape->size(), 1), has_past ? 1 : 0, 0));
  };
  return {half(true), half(false)};
}

std::unique_ptr<Generator::Impl> open_generator(const std::string& path, const GeneratorOptions& options) {
  std::error_code ignored;
  const generation::ModelFolder folder = std::filesystem::is_directory(Path(path), ignored)
                                             ? generation::read_model_folder(path)
                                             : generation::ModelFolder{path};
  Generator::Impl::Networks networks = halves_of(parse(folder.decoder));
  if (!folder.first_decoder.empty()) networks.first_decoder = parse(folder.first_decoder);
  if (!folder.encoder.empty()) networks.encoder = parse(folder.encoder);
  return std::make_unique<Generator::Impl>(networks, folder.config, options);
}

}  // namespace

Generator::Generator(const std::string& path, const GeneratorOptions& options)
    : impl_(open_generator(path, checked(options))) {}
Generator::Generator(const Network& decoder, const GeneratorOptions& options)
    : impl_(std::make_unique<Impl>(halves_of(decoder), generation::ModelConfig(), checked(options))) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

int64_t Generator::vocabulary_size() const {
  return impl_->decoder.vocabulary_size();
}

int64_t Generator::context_length() const {
  return impl_->config.context_length;
}

const std::vector<TensorInfo>& Generator::encoder_inputs() const {
  return impl_->encoder_inputs;
}

void Generator::encode(const std::vector<Input>& inputs) {
  Impl::Turn(*impl_)->encode(inputs);
}

void Generator::start(std::span<const int64_t> prompt, const GenerateOptions& options) {
  Impl::Turn(*impl_)->start(prompt, options);
}

std::optional<int64_t> Generator::next() {
  return Impl::Turn(*impl_)->next();
}

std::vector<int64_t> Generator::generate(std::span<const int64_t> prompt, const GenerateOptions& options) {
  const Impl::Turn generator(*impl_);
  generator->start(prompt, options);
  std::vector<int64_t> generated;
  while (const std::optional<int64_t> token = generator->next()) generated.push_back(*token);
  return generated;
}

std::vector<int64_t> Generator::tokens() const {
  return Impl::Turn(*impl_)->tokens;
}

void Generator::rewind(int64_t length) {
  Impl::Turn(*impl_)->rewind(length);
}

void Generator::reset() {
  Impl::Turn(*impl_)->reset();
}

void Generator::cancel() {
  impl_->is_cancelled = true;
}

}  // namespace planish
