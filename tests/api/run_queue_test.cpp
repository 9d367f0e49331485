#include <gtest/gtest.h>

#include "api/queue/run_order.hpp"
#include "base/convert.hpp"
#include "support/networks.hpp"

namespace planish::testing {
namespace {

/// Requests get their tickets in the order in which they are made, and all arrive at time 0.
class OrderOfRuns : public ::testing::Test {
 protected:
  using Tickets = std::vector<uint64_t>;

  void arrive(int64_t width = 1, int64_t rows = 0) {
    const std::vector<Input> inputs{
        {"x", Tensor::zeros(DType::float32, {std::max<int64_t>(rows, 1), width})}};
    auto request = std::make_shared<Request>(inputs, RunOptions(), [](auto&&...) {}, nullptr);
    request->ticket = ++tickets_, request->rows = rows;
    order_.add(request);
  }

  Tickets start(double now) {
    Tickets started;
    if (const std::shared_ptr<planish::Run> run = order_.start(now)) {
      for (const auto& request : run->requests) started.push_back(request->ticket);
      runs_[started.front()] = run;
    }
    return started;
  }

  void finish(uint64_t ticket, double now, bool has_succeeded = true) {
    order_.finish(*runs_.at(ticket), now, has_succeeded);
    if (!has_succeeded) order_.add(runs_.at(ticket)->requests.front());
  }

  bool keeps_to_one_core(uint64_t ticket) const { return runs_.at(ticket)->keeps_to_one_core; }

 private:
  RunOrder order_{{.max_batch = 4, .max_delay = 0.01, .pool_size = 2}, 2};
  uint64_t tickets_ = 0;
  std::map<uint64_t, std::shared_ptr<planish::Run>> runs_;
};

TEST_F(OrderOfRuns, IsThatOfArrival) {
  for (int i = 0; i < 4; ++i) arrive();
  EXPECT_EQ(start(0), Tickets{1});
  EXPECT_EQ(start(0), Tickets{2});
  EXPECT_EQ(start(0.05), Tickets{});
  finish(2, 0.05);
  EXPECT_EQ(start(0.05), Tickets{3});
}

TEST_F(OrderOfRuns, GivesOneCoreOnlyToAShortRunUnderLoad) {
  arrive(), start(0), finish(1, 0.01);
  arrive(), start(1);
  EXPECT_FALSE(keeps_to_one_core(2));
  arrive(), start(1);
  EXPECT_TRUE(keeps_to_one_core(3));
  finish(3, 1.01), arrive(100), start(1.01);
  EXPECT_FALSE(keeps_to_one_core(4));
}

TEST_F(OrderOfRuns, GivesTwoTrialsBehindLongRuns) {
  for (int i = 0; i < 4; ++i) arrive();
  start(0), start(0);
  for (const uint64_t ticket : {3, 4, 3, 4}) {
    EXPECT_EQ(start(1), Tickets{ticket});
    EXPECT_EQ(start(1), Tickets{});
    finish(ticket, 1, false);
  }
  EXPECT_EQ(start(2), Tickets{});
  finish(1, 2);
  EXPECT_EQ(start(2), Tickets{3});
}

TEST_F(OrderOfRuns, LearnsWhichSizesAreLong) {
  for (const int64_t width : {100, 100, 100, 200, 5}) arrive(width);
  start(0), start(0);
  finish(1, 1);
  EXPECT_EQ(start(1), Tickets{3});
  EXPECT_EQ(start(1), Tickets{5});
  finish(5, 1);
  EXPECT_EQ(start(2), Tickets{});
}

TEST_F(OrderOfRuns, DelaysABatchOnlyWhileAnotherRuns) {
  arrive(1, 1);
  EXPECT_EQ(start(0), Tickets{1});
  arrive(1, 1), arrive(1, 2);
  EXPECT_EQ(start(0.005), Tickets{});
  EXPECT_EQ(start(0.011), (Tickets{2, 3}));
}

TEST_F(OrderOfRuns, JoinsWhatFits) {
  arrive(1, 2), arrive(7, 1), arrive(1, 3), arrive(1, 0), arrive(1, 2);
  EXPECT_EQ(start(0), (Tickets{1, 5}));
  EXPECT_EQ(start(0), Tickets{2});
}

TEST(RunQueue, FinishesWhatItTookAfterItIsGone) {
  std::vector<std::future<Outputs>> futures;
  {
    const Engine engine = build(network_of("x = float32[n,3]; x + x"));
    const RunQueue queue(engine, {.max_batch = 1, .pool_size = 1});
    for (int i = 0; i < 100; ++i) {
      const std::vector<Input> inputs{{"x0", tensor_of(Floats(6, static_cast<float>(i)), {2, 3})}};
      futures.push_back(i % 2 == 0 ? engine.run_async(inputs) : queue.run_async(inputs));
    }
  }
  for (int i = 0; i < 100; ++i) EXPECT_EQ(floats_of(futures[i].get()[0].view()), Floats(6, 2.0F * i));
}

TEST(RunQueue, ARequestToStopHoldsBeforeTheRun) {
  const std::stop_source source;
  source.request_stop();
  try {
    build(network_of("x = float32[n,3]; x + x"))
        .run_async({{"x0", Tensor::zeros(DType::float32, {2, 3})}}, {.stop = source.get_token()})
        .get();
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::cancelled);
  }
}

}  // namespace
}  // namespace planish::testing
