// One thread serves all sockets and never waits for any, so nothing here needs a lock.
#include "http.hpp"

#include <list>
#include <thread>
#include <utility>
// Boost 1.74 needs <utility> first.
#include <boost/asio/dispatch.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

namespace planish::server {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using beast::error_code;

constexpr const char* kJsonLengthHeader = "Inference-Header-Content-Length";
constexpr uint32_t kMaxHeaderBytes = 32 << 10;
// A larger body is parsed on another thread.
constexpr size_t kSmallBodyBytes = 64 << 10;
// All the bodies in memory together may be this many times the limit for one, or for 256 MiB.
constexpr size_t kBodiesHeld = 4;
// Most answers come sooner than this, and then nobody need look whether the client is still there.
constexpr double kUnwatchedSeconds = 0.05;
// For a client to see a refusal, or to finish its request when the server stops.
constexpr double kGraceSeconds = 2;

asio::steady_timer::duration duration_of(double seconds) {
  return std::chrono::duration_cast<asio::steady_timer::duration>(std::chrono::duration<double>(seconds));
}

class Connection;

/// What the connections share.
struct Site {
  const Limits& limits;
  const Handler& handler;
  /// The one that has gone longest without an answer comes first.
  std::list<Connection*> connections{};
  size_t body_bytes = 0;
  bool is_stopping = false;
  asio::io_context sockets{1};
  asio::thread_pool parsers{std::clamp(std::thread::hardware_concurrency(), 1U, 4U)};
};

// NOLINTBEGIN(bugprone-unused-return-value): a socket that fails here fails its next read or write too.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), socket_(std::move(socket)), timer_(site.sockets) {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
  }

  void start() {
    place_ = site_.connections.insert(site_.connections.end(), this);
    read_request();
  }

  void turn_away() { refuse(Status::unavailable, "the server has all the connections that it may have"); }
  bool is_owed_an_answer() const { return is_handling_; }

  void wind_down() {
    if (!is_handling_ && !response_)
      after(parser_ && parser_->got_some() ? kGraceSeconds : kUnwatchedSeconds, &Connection::expire);
  }

  void close() {
    if (place_) site_.connections.erase(*std::exchange(place_, std::nullopt));
    if (!is_handling_) hold(0);
    stop_.request_stop();
    timer_.cancel();
    error_code ignored;
    socket_.close(ignored);
  }

 private:
  /// For an operation on the socket. It keeps the connection alive.
  auto then(void (Connection::*next)(error_code)) {
    return [self = shared_from_this(), next](error_code error, size_t /*bytes*/ = 0) {
      std::invoke(next, self, error);
    };
  }

  /// Replaces whatever was due before.
  void after(double seconds, void (Connection::*next)()) {
    timer_.expires_after(duration_of(seconds));
    timer_.async_wait([self = shared_from_this(), next, alarm = ++alarms_](error_code error) {
      if (!error && alarm == self->alarms_) std::invoke(next, self);
    });
  }

  void hold(size_t bytes) { site_.body_bytes += bytes - std::exchange(held_bytes_, bytes); }

  void read_request() {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(site_.limits.body_bytes);
    after(site_.limits.seconds, &Connection::expire);
    http::async_read_header(socket_, buffer_, *parser_, then(&Connection::on_header));
  }

  /// The read in progress then fails, and is told apart by this flag.
  void expire() {
    is_expired_ = true;
    error_code ignored;
    socket_.cancel(ignored);
  }

  void on_header(error_code error) {
    if (error || is_expired_) return on_read_error(error);
    const auto& request = parser_->get();
    if (const auto encoding = request[http::field::content_encoding];
        !encoding.empty() && encoding != "identity")
      return refuse(Status::unsupported_encoding, "compressed requests are not supported");
    parser_->eager(true);
    // Beast reads no more at once than the buffer has room for.
    if (!parser_->is_done())
      buffer_.reserve(std::min<size_t>(parser_->content_length().value_or(SIZE_MAX), kSmallBodyBytes));
    if (parser_->is_done() || !beast::iequals(request[http::field::expect], "100-continue"))
      return on_body({});
    static constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(socket_, asio::buffer(kContinue.data(), kContinue.size()), then(&Connection::on_body));
  }

  void on_body(error_code error) {
    if (error || is_expired_ || !socket_.is_open()) return on_read_error(error);
    hold(parser_->get().body().size());
    if (held_bytes_ > kSmallBodyBytes &&
        site_.body_bytes / kBodiesHeld > std::max(site_.limits.body_bytes, Limits().body_bytes))
      return refuse(Status::unavailable, "the server holds all the request data that it may hold");
    if (parser_->is_done()) return handle();
    http::async_read_some(socket_, buffer_, *parser_, then(&Connection::on_body));
  }

  void on_read_error(error_code error) {
    if (is_expired_ && parser_->got_some())
      return refuse(Status::request_timeout, "the request took too long to arrive");
    if (error == http::error::body_limit)
      return refuse(Status::too_large,
                    fmt::format("the body is above the limit of {} bytes", site_.limits.body_bytes));
    if (error == http::error::header_limit || error == http::error::buffer_overflow)
      return refuse(Status::header_too_large, "the headers are too long");
    const bool is_of_http = error.category() == make_error_code(http::error::bad_method).category();
    if (is_of_http && error != http::error::end_of_stream)
      return refuse(Status::bad_request, "bad HTTP: " + error.message());
    close();
  }

  void handle() {
    const auto& message = parser_->get();
    const asio::const_buffer body = message.body().data();
    stop_ = {};
    HttpRequest request{.method = std::string(message.method_string()),
                        .target = std::string(message.target()),
                        .body = {static_cast<const char*>(body.data()), body.size()},
                        .stop = stop_.get_token()};
    if (message.count(kJsonLengthHeader) > 0) request.json_length = std::string(message[kJsonLengthHeader]);
    is_handling_ = true;
    after(kUnwatchedSeconds, &Connection::watch);
    // Only this thread may hold the connection, and the sockets' loop must not end before the answer has
    // come.
    work_.emplace(site_.sockets.get_executor());
    itself_ = shared_from_this();
    const Respond respond = [this](HttpResponse response) {
      asio::dispatch(site_.sockets,
                     [this, answer = std::move(response)]() mutable { on_answer(std::move(answer)); });
    };
    if (body.size() <= kSmallBodyBytes) return site_.handler(request, respond);
    asio::post(site_.parsers, [&handler = site_.handler, request, respond] { handler(request, respond); });
  }

  void watch() { socket_.async_wait(tcp::socket::wait_read, then(&Connection::on_readable)); }

  /// A socket that is readable and has nothing to read has been closed.
  void on_readable(error_code error) {
    if (error != asio::error::operation_aborted && is_handling_ && socket_.available(error) == 0)
      stop_.request_stop();
  }

  void on_answer(HttpResponse response) {
    const std::shared_ptr<Connection> self = std::move(itself_);
    work_.reset();
    is_handling_ = false;
    error_code ignored;
    socket_.cancel(ignored);
    if (place_) site_.connections.splice(site_.connections.end(), site_.connections, *place_);
    send(std::move(response), parser_->keep_alive() && !site_.is_stopping);
  }

  void refuse(Status status, const std::string& message) { send(error_response(status, message), false); }

  void send(HttpResponse response, bool keeps_alive) {
    const bool is_head = parser_ && parser_->is_header_done() && parser_->get().method() == http::verb::head;
    const unsigned version = parser_ && parser_->is_header_done() ? parser_->get().version() : 11;
    parser_.reset();
    hold(response.body.size());
    auto& message =
        response_.emplace(static_cast<http::status>(response.status), version, std::move(response.body));
    message.set(http::field::content_type, response.content_type);
    if (response.json_length) message.set(kJsonLengthHeader, std::to_string(*response.json_length));
    message.keep_alive(keeps_alive);
    message.prepare_payload();
    if (is_head) message.body().clear();
    after(site_.limits.seconds, &Connection::close);
    http::async_write(socket_, message, then(&Connection::on_sent));
  }

  void on_sent(error_code error) {
    const bool keeps_alive = response_->keep_alive();
    response_.reset();
    hold(0);
    if (error || !socket_.is_open()) return close();
    if (keeps_alive && !site_.is_stopping) return read_request();
    // Closing a socket with unread data would reset it, and the client might lose the answer.
    socket_.shutdown(tcp::socket::shutdown_send, error);
    after(place_ ? kGraceSeconds : kUnwatchedSeconds, &Connection::close);
    drain({});
  }

  void drain(error_code error) {
    if (error) return close();
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kMaxHeaderBytes), then(&Connection::drain));
  }

  Site& site_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  uint64_t alarms_ = 0;
  std::optional<std::list<Connection*>::iterator> place_;
  beast::flat_buffer buffer_{2 * kSmallBodyBytes};
  /// Unlike a string body, this takes no memory for a length that is only declared.
  std::optional<http::request_parser<http::basic_dynamic_body<beast::flat_buffer>>> parser_;
  std::optional<http::response<http::string_body>> response_;
  size_t held_bytes_ = 0;
  bool is_handling_ = false, is_expired_ = false;
  std::stop_source stop_;
  std::shared_ptr<Connection> itself_;
  std::optional<asio::executor_work_guard<asio::io_context::executor_type>> work_;
};
// NOLINTEND(bugprone-unused-return-value)

class Listener {
 public:
  Listener(Site& site, const ServerOptions& options) try
      : site_(site), acceptor_(site.sockets), pause_(site.sockets), signals_(site.sockets, SIGINT, SIGTERM) {
    const tcp::endpoint endpoint =
        *tcp::resolver(site.sockets).resolve(options.host, std::to_string(options.port)).begin();
    acceptor_ = tcp::acceptor(site.sockets, endpoint);
    const std::string address = endpoint.address().to_string();
    options.log(Severity::info, fmt::format("listening on http://{}:{}",
                                            endpoint.address().is_v6() ? "[" + address + "]" : address,
                                            acceptor_.local_endpoint().port()));
    signals_.async_wait([this](error_code /*error*/, int /*signal*/) { stop(); });
    accept();
  } catch (const boost::system::system_error& error) {
    throw Error(ErrorCode::io_error, fmt::format("cannot listen on {}:{}: {}", options.host, options.port,
                                                 error.code().message()));
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (site_.is_stopping) return;
      if (error) {
        // The process has run out of files, most likely.
        make_room();
        pause_.expires_after(duration_of(0.01));
        return pause_.async_wait([this](error_code /*error*/) { accept(); });
      }
      const auto connection = std::make_shared<Connection>(site_, std::move(socket));
      site_.connections.size() < site_.limits.connections || make_room() ? connection->start()
                                                                         : connection->turn_away();
      accept();
    });
  }

  /// Idle and slow clients give way to new ones.
  bool make_room() {
    const auto oldest = std::ranges::find_if_not(site_.connections, &Connection::is_owed_an_answer);
    if (oldest == site_.connections.end()) return false;
    (*oldest)->close();
    return true;
  }

  /// A second signal ends the process at once.
  void stop() {
    site_.is_stopping = true;
    signals_.clear();
    acceptor_.close();
    for (Connection* const connection : site_.connections) connection->wind_down();
  }

  Site& site_;
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  asio::signal_set signals_;
};

}  // namespace

void serve_http(const ServerOptions& options, const Handler& handler) {
  Site site{options.limits, handler};
  const Listener listener(site, options);
  site.sockets.run();
}

}  // namespace planish::server
