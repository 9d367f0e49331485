#include "agents/queue.hpp"

#include <algorithm>
#include <cstring>

namespace planish::agents {

void check_field(const Field& field, const RowInfo& info, const Column& column) {
  if (field.dtype != info.dtype || field.size != column.row_size()) {
    refuse(ErrorCode::invalid_input, "a row of \"{}\" is {}, which is {} values; got {} of {}", info.name,
           type_of(info), column.row_size(), field.size, to_string(field.dtype));
  }
  if (field.data == nullptr && field.size > 0) {
    refuse(ErrorCode::invalid_input, "the row of \"{}\" is a null pointer", info.name);
  }
}

Queue::Queue(const Inferer& inferer, size_t capacity)
    : inferer_(inferer),
      inputs_(inferer.inputs().begin(), inferer.inputs().end()),
      matched_(inputs_.size()),
      outputs_(inferer.outputs().begin(), inferer.outputs().end()) {
  const Turn turn(busy());
  reserve(std::max<size_t>(capacity, 1));
  reserve_results();
  inferer_.impl().reserve(capacity_);
  inferer_.impl().attach(this);
}

Queue::~Queue() {
  inferer_.impl().detach(this);
}

/// Leaves the results where they are: the caller may be reading them while it pushes.
void Queue::reserve(size_t rows) {
  if (rows > kMaxRows) refuse(ErrorCode::limit_exceeded, "a queue holds at most {} rows", kMaxRows);
  for (Column& column : inputs_) column.reserve(rows);
  agents_.reserve(rows);
  tickets_.reserve(rows);
  index_.reset(rows);
  capacity_ = rows;
  compact();
}

void Queue::compact() {
  index_.reset(capacity_);
  size_t kept = 0;
  for (size_t place = 0; place < agents_.size(); ++place) {
    if (tickets_[place] == kSpent) continue;
    if (kept != place) {
      for (Column& column : inputs_) std::memcpy(column.row(kept), column.row(place), column.row_bytes());
      agents_[kept] = agents_[place];
      tickets_[kept] = tickets_[place];
    }
    index_.set(agents_[kept], kept);
    ++kept;
  }
  agents_.resize(kept);
  tickets_.resize(kept);
  spent_ = 0;
}

uint64_t Queue::oldest_ticket() const {
  return *std::ranges::find_if(tickets_, [](uint64_t ticket) { return ticket != kSpent; });
}

void Queue::match_fields(AgentId agent, Row row) {
  const std::vector<RowInfo>& infos = inferer_.impl().inputs();
  std::ranges::fill(matched_, nullptr);
  for (size_t i = 0; i < row.size(); ++i) {
    const bool is_in_order = i < infos.size() && row[i].name == infos[i].name;
    const size_t input = is_in_order ? i : inferer_.input_index(row[i].name);
    check_field(row[i], infos[input], inputs_[input]);
    if (matched_[input] != nullptr) {
      refuse(ErrorCode::invalid_input, "agent {} has input \"{}\" twice", agent, infos[input].name);
    }
    matched_[input] = &row[i];
  }
  if (row.size() == infos.size()) return;
  const RowInfo& missing = infos[std::ranges::find(matched_, nullptr) - matched_.begin()];
  refuse(ErrorCode::invalid_input, "agent {} lacks input \"{}\", which is {}", agent, missing.name,
         type_of(missing));
}

void Queue::push(AgentId agent, Row row, Repeat repeat, uint64_t ticket) {
  match_fields(agent, row);
  inferer_.impl().check_begun(agent);
  size_t place = index_.find(agent);
  if (place == AgentIndex::kAbsent || tickets_[place] == kSpent) {
    if (agents_.size() == capacity_) spent_ > 0 ? compact() : reserve(2 * capacity_);
    place = agents_.size();
    index_.set(agent, place);
    agents_.push_back(agent);
    tickets_.push_back(ticket);
  } else if (repeat == Repeat::refuse) {
    refuse(ErrorCode::invalid_input, "agent {} is already in the batch", agent);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const size_t bytes = inputs_[i].row_bytes();
    if (bytes > 0) std::memcpy(inputs_[i].row(place), matched_[i]->data, bytes);
  }
}

void Queue::drop(AgentId agent) {
  const size_t place = index_.find(agent);
  if (place == AgentIndex::kAbsent || tickets_[place] == kSpent) return;
  tickets_[place] = kSpent;
  ++spent_;
}

void Queue::clear() {
  agents_.clear();
  tickets_.clear();
  spent_ = 0;
  index_.reset(capacity_);
}

void Queue::reserve_results() {
  for (Column& column : outputs_) column.reserve(capacity_);
  finished_.reserve(capacity_);
}

void Queue::run(size_t rows) {
  const size_t first = finished_.size();
  if (first == 0 && spent_ > 0) compact();
  reserve_results();
  const std::span agents = std::span(agents_).subspan(first, rows);
  inferer_.impl().run(agents, first, inputs_, outputs_);
  finished_.insert(finished_.end(), agents.begin(), agents.end());
  if (rows == size()) return clear();
  std::ranges::fill(std::span(tickets_).subspan(first, rows), kSpent);
  spent_ += rows;
}

std::span<const AgentId> Results::agents() const {
  return queue_->finished();
}

TensorView Results::operator[](size_t output) const {
  const std::vector<RowInfo>& infos = queue_->inferer().outputs();
  if (output >= infos.size()) {
    refuse(ErrorCode::invalid_input, "there is no output {}; the inferer has {}", output, infos.size());
  }
  return view_rows(infos[output], queue_->output(output).row(0), size());
}

TensorView Results::operator[](std::string_view output) const {
  return (*this)[queue_->inferer().output_index(output)];
}

TensorView Results::row(size_t position, size_t output) const {
  const TensorView all = (*this)[output];
  if (position >= size()) refuse(ErrorCode::invalid_input, "there is no row {} of {}", position, size());
  return {queue_->output(output).row(position), all.dtype(), all.shape().subspan(1)};
}

TensorView Results::row(size_t position, std::string_view output) const {
  return row(position, queue_->inferer().output_index(output));
}

Batcher::Batcher(const Inferer& inferer, size_t capacity)
    : queue_(std::make_unique<Queue>(inferer, capacity)) {}
Batcher::Batcher(Batcher&&) noexcept = default;
Batcher& Batcher::operator=(Batcher&&) noexcept = default;
Batcher::~Batcher() = default;

void Batcher::push(AgentId agent, Row row) {
  const Turn turn(queue_->busy());
  queue_->push(agent, row, Queue::Repeat::refuse);
}

size_t Batcher::size() const {
  const Turn turn(queue_->busy());
  return queue_->size();
}

void Batcher::clear() {
  const Turn turn(queue_->busy());
  queue_->clear();
}

Results Batcher::execute() {
  const Turn turn(queue_->busy());
  queue_->forget_results();
  queue_->run(queue_->size());
  return Results(*queue_);
}

}  // namespace planish::agents
