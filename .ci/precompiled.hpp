// What the sanitizer builds precompile: see .ci/clang-pch. Only other people's headers belong here.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <ranges>
#include <set>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#ifdef SLUICE_PRECOMPILE_TESTS
#define GTEST_HAS_PTHREAD 1  // as gtest.pc has it
#include <gmock/gmock.h>
#endif
