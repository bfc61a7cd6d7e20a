#include "core/base/parse.hpp"

#include <gtest/gtest.h>

#include <climits>

#include "core/base/backoff.hpp"

namespace sluice {
namespace {

using namespace std::chrono_literals;

TEST(Parse, SplitsWithoutBlanksOrEmptyItems) {
  EXPECT_EQ(split(" traffic light ,, car;bus,", ",;"),
            (std::vector<std::string>{"traffic light", "car", "bus"}));
  EXPECT_TRUE(split(" , ", ",").empty());
}

TEST(Parse, TakesOnlyWholeFiniteNumbersThatFit) {
  EXPECT_EQ(parse_number<double>("-2.5e1"), -25);
  EXPECT_EQ(parse_number<unsigned>("4294967295"), UINT_MAX);
  for (const char* text : {"", "0,5", "1 ", "nan", "inf", "1e999"})
    EXPECT_FALSE(parse_number<double>(text)) << text;
  for (const char* text : {"-1", "1.0", "4294967296"}) EXPECT_FALSE(parse_number<unsigned>(text)) << text;
}

TEST(Backoff, DoublesUpToItsLimitHoweverLongTheOutage) {
  constexpr Backoff kBackoff{100ms, 5s};
  EXPECT_EQ(kBackoff.after(0), 100ms);
  EXPECT_EQ(kBackoff.after(5), 3200ms);
  for (const unsigned retries : {6U, 64U, UINT_MAX}) EXPECT_EQ(kBackoff.after(retries), 5s);
  EXPECT_EQ((Backoff{100ms, 10ms}.after(0)), 10ms);
}

}  // namespace
}  // namespace sluice
