#include <gmock/gmock.h>

#include "core/base/hash.hpp"
#include "core/compiler/compile.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "core/runtime/failover/failover.hpp"
#include "core/runtime/verify.hpp"
#include "devices/registry.hpp"
#include "devices/usb/pool.hpp"
#include "devices/usb/stick_target.hpp"
#include "tests/core/media/test_frame.hpp"
#include "tests/devices/usb/fake_bus.hpp"
#include "tests/support/net.hpp"

namespace sluice::usb::test {
namespace {

using namespace std::chrono_literals;
using sluice::test::Net;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Pieces = std::vector<std::string>;

/// No limit that a starved machine could pass.
constexpr Timeouts kPatient{1h, 1h, 1h, 0s};

/// What `action` fails with.
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::optional<Message> parse(Parser& parser, std::string_view bytes, size_t limit = kPlainMessageBytes) {
  for (; bytes.size() >= kPieceBytes; bytes.remove_prefix(kPieceBytes))
    EXPECT_FALSE(parser.take(bytes.substr(0, kPieceBytes), limit));
  return parser.take(bytes, limit);
}

/// Changes the body of a message, and gives it a checksum that matches.
Pipe::Fault rewriting(const std::function<std::string(std::string_view)>& change) {
  return [change](const std::string& piece) {
    Parser parser;
    const Message message = parse(parser, piece).value();
    return Pieces{encode(message.envelope, change(message.body))};
  };
}

TEST(StickProtocol, NoMessageEndsOnAWholePacket) {
  Parser parser;
  for (const size_t around : {size_t{60}, size_t{512}, kPieceBytes, 2 * kPieceBytes}) {
    for (size_t size = around - 60; size < around; ++size) {
      const std::string body(size, static_cast<char>(size));
      const std::string bytes = encode({Kind::run, 7, size}, body);
      EXPECT_NE(bytes.size() % 8, 0U);
      const Message message = parse(parser, bytes).value();
      EXPECT_TRUE(message.body == body && message.envelope.number == size);
      EXPECT_FALSE(parser.take({}, kPlainMessageBytes)) << "a zero-length packet means nothing";
    }
  }
}

TEST(StickProtocol, AnyCutOrChangeIsNoticedAndTheNextMessageIsRead) {
  Parser parser;
  const std::string good = encode({Kind::open, 1, 2}, "some body!");
  for (size_t at = 0; at < good.size(); ++at) {
    std::string changed = good;
    changed[at] ^= 0x10;
    if (at / 4 == 1) {
      EXPECT_NE(parse(parser, changed)->envelope.version, kProtocolVersion);
    } else {
      EXPECT_THROW(parse(parser, changed), Error) << at;
    }
    EXPECT_THROW(parse(parser, good.substr(0, at + 1) + (at + 1 == good.size() ? "xx" : "")), Error) << at;
    EXPECT_EQ(parse(parser, good)->body, "some body!");
  }
  EXPECT_THAT(error_of([&] { parse(parser, encode({}, std::string(3 * kPieceBytes, 0)), kPieceBytes); }),
              HasSubstr("the limit is 65536"));
  EXPECT_EQ(parse(parser, good)->body, "some body!");
  EXPECT_THAT(error_of([] { from_body<Results>(to_bytes(uint64_t{1} << 20U) + std::string(1U << 20U, 0)); }),
              HasSubstr("the limit is 4096"));
}

class Stick : public testing::Test {
 protected:
  Stick() { net_.output(net_.conv(net_.input({1, 24, 4, 4}), 40, 3)); }

  static std::shared_ptr<const Executable> load(const Graph& graph, const std::shared_ptr<Device>& device,
                                                const Specialisation& inputs = {}) {
    return std::make_shared<const Executable>(write_blob(compile(graph, device->target(), {}, inputs)),
                                              device);
  }

  std::shared_ptr<Pool> pool(const std::string& serial = {}) {
    auto made = std::make_shared<Pool>(sticks_, serial);
    made->look_if_empty();
    return made;
  }

  /// The sticks, and then the CPU.
  std::shared_ptr<const Executable> with_standby(const Graph& graph, const Specialisation& inputs = {}) {
    const auto list = std::make_shared<DeviceList>(std::vector<std::shared_ptr<Device>>{pool(), cpu_});
    watch(list);
    return with_failover(
        list, [graph, inputs](const std::shared_ptr<Device>& member) { return load(graph, member, inputs); });
  }

  std::shared_ptr<Device> watch(std::shared_ptr<Device> device) {
    watch_ = watch_device(device, [this](const DeviceEvent& event) {
      const std::lock_guard lock(mutex_);
      events_.push_back(fmt::format("{} {}: {}", event.device, event.up ? "up" : "down", event.text));
    });
    return device;
  }

  std::vector<std::string> events() {
    const std::lock_guard lock(mutex_);
    return events_;
  }

  void run_and_check(Request& request, const RunOptions& options = {}) {
    std::call_once(known_, [&] { expected_ = run_once(net_, net_.data, cpu_)[0]; });
    EXPECT_TRUE(request.run(net_.data, {}, options)[0].bytes() == expected_.bytes());
  }

  void run_until_events(Request& request, size_t count) {
    for (; events().size() < count; std::this_thread::sleep_for(2ms)) run_and_check(request);
  }

  /// Its output is its state, which grows by 1 a run.
  static Net counter() {
    Net net;
    net.output(net.binary(ops::BinaryKind::add, net.input({2000}), net.number(1)));
    return net;
  }
  const Specialisation counting_{.state = {{0, 0}}};
  static float count(Request& request, StreamState& state) {
    return request.run({}, {}, {.state = &state})[0].to_floats()[0];
  }

  std::shared_ptr<Device> cpu_ = open_device("cpu");
  Net net_;
  std::once_flag known_;
  Tensor expected_;
  FakeBus bus_;
  Board& board_ = bus_.add("A");
  std::shared_ptr<Sticks> sticks_ = std::make_shared<Sticks>(std::ref(bus_), kPatient);
  std::mutex mutex_;
  std::vector<std::string> events_;
  std::shared_ptr<void> watch_;
};

TEST_F(Stick, GivesTheCpusResultsToMoreThreadsThanItsWindow) {
  const auto executable = load(net_, pool());
  std::vector<std::jthread> streams;
  for (int stream = 0; stream < 2 * kWindow; ++stream) {
    streams.emplace_back([&] {
      const auto request = executable->create_request();
      for (int turn = 0; turn < 5; ++turn) run_and_check(*request);
    });
  }
  std::vector<double> seconds;
  run_and_check(*executable->create_request(), {.command_seconds = &seconds});
  EXPECT_EQ(seconds.size(), executable->model().partitions[0].program->commands.size());
}

TEST_F(Stick, SeveralRequestsAreInFlight) {
  const auto executable = load(net_, pool());
  board_.to_host.set(
      [held = Pieces()](const std::string& piece) mutable {
        held.push_back(piece);
        return held.size() == kWindow ? Pieces(held.rbegin(), held.rend()) : Pieces();
      },
      true);
  std::vector<std::jthread> streams;
  for (int stream = 0; stream < kWindow; ++stream)
    streams.emplace_back([&] { run_and_check(*executable->create_request()); });
}

TEST_F(Stick, FramesTravelAtTheModelsSizeInBytes) {
  const auto device = pool();
  Net random(5);
  std::vector<uint8_t> pixels(96 * 64 * 3 / 2);
  for (uint8_t& pixel : pixels) pixel = random.pick(0, 255);
  const uint8_t* chroma = &pixels[96 * 64];
  // Each order of channels with the bilinear filter, then each other filter.
  for (int kind = 0; kind < 8; ++kind) {
    const auto order = static_cast<ops::ChannelOrder>(kind % 3);
    const auto filter = static_cast<ops::Filter>(std::max(kind - 2, 0));
    const ops::Sample sample{2, 10, 14, order, {10, 20, 30}, {1, 0.5F, 0.25F}, {1.5F, 2.5F, 3.5F}, filter};
    Net net;
    net.output(net.input({2, sample.channels(), 10, 14}));
    const auto on_stick = load(net, device, {.frames = {{0, sample}}})->create_request();
    const auto on_cpu = load(net, cpu_, {.frames = {{0, sample}}})->create_request();
    for (int turn = 0; turn < 40; ++turn) {
      const auto pick = [&](int low, int high) { return static_cast<int>(random.pick(low, high)); };
      std::vector<Sampling> frames(pick(0, 2));
      for (Sampling& sampling : frames) {
        sampling = {{96,
                     64,
                     ColourModel::yuv,
                     {{{pixels.data(), 96}, {chroma, 96, 2, 1, 1}, {chroma + 1, 96, 2, 1, 1}}}},
                    {pick(0, 40), pick(0, 30), pick(0, 56), pick(0, 34)},
                    {pick(-4, 6), pick(-4, 6), pick(1, 20), pick(1, 16)}};
        sampling.frame.orientation = static_cast<Orientation>(pick(0, 7));
        if (pick(0, 2) == 0) sampling.warp = sluice::test::random_warp(sampling.source, pick);
      }
      const size_t before = board_.to_stick.bytes();
      EXPECT_THAT(on_stick->run({}, frames)[0].to_floats(),
                  testing::Pointwise(testing::FloatNear(0.52F), on_cpu->run({}, frames)[0].to_floats()));
      EXPECT_LE(board_.to_stick.bytes() - before, frames.size() * sample.channels() * 10 * 14 + 200);
    }
  }
}

TEST_F(Stick, ABlobIsUploadedOnceEvenForAnotherHost) {
  constexpr size_t kWeights = 24 * 40 * 9 * sizeof(float);
  run_and_check(*load(net_, pool())->create_request());
  const size_t first = board_.to_stick.bytes();
  EXPECT_GT(first, kWeights);
  sticks_ = std::make_shared<Sticks>(std::ref(bus_), kPatient);
  run_and_check(*load(net_, pool())->create_request());
  EXPECT_LT(board_.to_stick.bytes() - first, kWeights / 4);
}

TEST_F(Stick, TheBudgetHoldsAndClosedModelsMakeRoom) {
  bus_.add("small", 3U << 20U);
  const auto device = pool("small");
  const auto of_size = [](int64_t floats) {
    Net net;
    const ValueId table = net.add_constant(Tensor({Element::f32, {floats}}));
    net.output(net.add(ops::Gather{}, {table, net.input(Tensor::ints({0}))}));
    return net;
  };
  EXPECT_THAT(error_of([&] { load(of_size(1 << 19), device); }),
              HasSubstr("stick small: the model needs 4.0 MiB of memory, and the stick has 3.0 MiB"));
  auto first = load(of_size(5 << 16), device);
  EXPECT_THAT(error_of([&] { load(of_size(1 << 18), device); }), HasSubstr("has 0.5 MiB free of 3.0 MiB"));
  first.reset();
  EXPECT_EQ(load(of_size(1 << 18), device)->create_request()->run({{Tensor::ints({7})}})[0].to_floats()[0],
            0);
}

TEST_F(Stick, TheStickBelievesNoBlobOrLength) {
  Link link(bus_.add("small", 1U << 20U).claim(), "small", kPatient);
  const auto open = [&](const std::string& blob, const std::string& name) {
    return error_of([&] { link.open({name, blob.size(), 0}, blob, 0); });
  };
  const std::string good = write_blob(compile(net_, *link.target()));
  EXPECT_THAT(open(good, "another digest"), HasSubstr("does not match its digest"));
  EXPECT_THAT(open("junk", digest("junk")), HasSubstr("not a Sluice blob"));
  CompiledModel overrunning = compile(net_, *link.target());
  overrunning.partitions[0].program->arena_bytes = 64;
  EXPECT_THAT(open(write_blob(overrunning), digest(write_blob(overrunning))), HasSubstr("outside the arena"));
  overrunning.partitions[0].program->arena_bytes = 1U << 30U;
  EXPECT_THAT(open(write_blob(overrunning), digest(write_blob(overrunning))), HasSubstr("needs 1024.1 MiB"));
  EXPECT_THAT(error_of([&] {
                link.ask(Kind::open, to_bytes(Open{"x", UINT64_MAX, 0}));
              }),
              HasSubstr("the stick has 1.0 MiB"));
  EXPECT_THAT(error_of([&] { link.ask(Kind::upload, "x"); }), HasSubstr("no such upload"));

  const std::string name = digest(good);
  const auto run = [&](const usb::Run& request) {
    return error_of([&] { link.ask(Kind::run, to_bytes(request)); });
  };
  EXPECT_THAT(run({name}), HasSubstr("not open"));
  EXPECT_EQ(open(good, name), "no error");
  EXPECT_THAT(run({.model = name, .inputs = {{Tensor::ints({1})}}}), HasSubstr("must be f32[1,24,4,4]"));
  EXPECT_THAT(run({.model = name, .pictures = {{Picture{}}}}), HasSubstr("takes no frames"));
  EXPECT_THAT(error_of([] { sampling_of({1, 4, 4}, {UINT32_MAX, 0, 2, 2}); }), HasSubstr("outside"));
  EXPECT_THAT(error_of([] {
                sampling_of({1, 4, 4}, {0, 0, 2, 2, "few"});
              }),
              HasSubstr("wrong number of bytes"));
  EXPECT_EQ(link.loss(), "");
  EXPECT_THAT(error_of([&] { link.ask(Kind::run, std::string(2 * kPlainMessageBytes, 0)); }),
              HasSubstr("the limit is"));
}

TEST_F(Stick, AnotherProgramFormatOrProtocolIsNamed) {
  const auto absence_with = [&](const std::function<void(Welcome&)>& change) {
    board_.to_host.set(rewriting([&](std::string_view /*body*/) {
      Welcome welcome = describe_this_machine(1);
      change(welcome);
      return to_bytes(welcome);
    }));
    board_.restart_daemon();
    return pool()->absence();
  };
  EXPECT_THAT(absence_with([](Welcome& welcome) {
                welcome.release = "9.9\x1b", welcome.program_format = "0123456789";
              }),
              AllOf(StartsWith("stick A: it runs Sluice 9.9? (program format 01234567), and this host runs"),
                    HasSubstr("build sluice-stick from the host's sources")));
  EXPECT_THAT(absence_with([](Welcome& welcome) { welcome.processor.lanes = 0; }),
              HasSubstr("makes no sense"));
  board_.to_host.set([](const std::string& /*piece*/) { return Pieces{encode({.version = 3}, "new")}; });
  EXPECT_THAT(pool()->absence(), HasSubstr("it speaks version 3 of the protocol, and this host version 2"));
  EXPECT_EQ(pool()->absence(), "");
}

TEST_F(Stick, AnotherReleaseOfTheSameProgramFormatIsUsed) {
  Welcome welcome = describe_this_machine(1);
  welcome.release = "9.9";
  board_.to_host.set(rewriting([&](std::string_view /*body*/) { return to_bytes(welcome); }));
  EXPECT_TRUE(sluice::test::matches_reference(net_, pool()));
}

TEST_F(Stick, TheHostCompilesForTheSticksProcessor) {
  Welcome welcome = describe_this_machine(1);
  const auto packed_for = [&](const std::string& name, int64_t lanes, int registers) {
    welcome = {{}, welcome.program_format, {name, lanes, registers}};
    CompiledModel model = compile(net_, *stick_target(welcome));
    EXPECT_EQ(std::exchange(model.target, {}), "cpu-" + name);
    return digest(write_blob(model));
  };
  EXPECT_NE(packed_for("neon", 4, 32), packed_for("avx512", 16, 32));
  EXPECT_THAT(error_of([&] { compile(net_, *stick_target(welcome), {Precision::bf16}); }),
              HasSubstr("cannot compute at precision bf16"));
  EXPECT_TRUE(sluice::test::matches_reference(net_, cpu_)) << "the host's own CPU is as it was";
}

TEST_F(Stick, DuplicateAndLateMessagesChangeNothing) {
  const Pipe::Fault twice = [](const std::string& piece) { return Pieces{piece, piece}; };
  std::string stale_question;
  std::string stale_answer;
  for (int host = 0; host < 2; ++host) {
    board_.to_stick.set(twice, true);
    board_.to_host.set(twice, true);
    sticks_ = std::make_shared<Sticks>(std::ref(bus_), kPatient);
    const auto request = load(counter(), pool(), counting_)->create_request();
    StreamState state;
    for (int turn = 1; turn <= 3; ++turn) {
      EXPECT_EQ(count(*request, state), turn);
      if (host == 0) {
        stale_question = board_.to_stick.last();
        stale_answer = board_.to_host.last();
      } else {
        board_.to_stick.set([&](const std::string& piece) { return Pieces{stale_question, piece}; });
        board_.to_host.set([&](const std::string& piece) { return Pieces{stale_answer, piece}; }, true);
      }
    }
    board_.to_stick.set(nullptr);
    board_.to_host.set(nullptr);
    EXPECT_FALSE(state.take_loss());
  }
}

TEST_F(Stick, AShortOrCorruptMessageIsAnErrorAndTheStickComesBack) {
  const Pipe::Fault cut = [](const std::string& piece) { return Pieces{piece.substr(0, 101)}; };
  const Pipe::Fault flip = [](std::string piece) { return piece[piece.size() / 2] ^= 1, Pieces{piece}; };
  const Pipe::Fault retype =
      rewriting([](std::string_view /*body*/) { return to_bytes(Results{{{Tensor::ints({1})}}}); });
  const std::vector<std::tuple<Pipe*, Pipe::Fault, std::string>> cases{
      {&board_.to_stick, cut, "stick A: it ended the session: a message was cut short"},
      {&board_.to_host, cut, "stick A: a message was cut short"},
      {&board_.to_stick, flip, "stick A: it ended the session: a message's checksum does not match"},
      {&board_.to_host, flip, "stick A: a message's checksum does not match"},
      {&board_.to_host, retype, "stick A: its results are not of the model's types"}};
  const auto executable = load(net_, pool());
  for (const auto& [pipe, fault, message] : cases) {
    const auto request = executable->create_request();
    run_and_check(*request);
    pipe->set(fault);
    EXPECT_EQ(error_of([&] { request->run(net_.data); }), message);
  }
  const auto request = executable->create_request();
  run_and_check(*request);
  board_.restart_daemon();
  EXPECT_THAT(error_of([&] { request->run(net_.data); }), HasSubstr("it has restarted"));
  run_and_check(*executable->create_request());
}

TEST_F(Stick, AnAnswerThatIsTooLateIsNeverUsed) {
  const auto executable = load(net_, pool());
  const std::vector<Tensor> other{net_.noise({1, 24, 4, 4})};
  Pieces late;
  // The host may greet the stick again as soon as it has given up, and that answer must get through.
  const auto session_of = [](const std::string& piece) {
    return Parser().take(piece, 1 << 20).value().envelope.session;
  };
  board_.to_host.set(
      [&, old = session_of(board_.to_host.last())](const std::string& piece) {
        if (session_of(piece) != old) return Pieces{piece};
        late.push_back(piece);
        return Pieces{};
      },
      true);
  EXPECT_EQ(error_of([&] { executable->create_request()->run(other, {}, {.timeout = 24ms}); }),
            "stick A: it gave no answer within 24 ms");
  board_.to_host.set(
      [&](const std::string& piece) {
        Pieces all = late;
        all.push_back(piece);
        return all;
      },
      true);
  run_and_check(*executable->create_request());
  board_.to_host.set(nullptr);
}

TEST_F(Stick, TheWatchdogEndsAStall) {
  board_.to_host.set([](const std::string& /*piece*/) { return Pieces{}; }, true);
  EXPECT_THAT(error_of([&] { Link(board_.claim(), "A", {.silence = 24ms, .greeting = 1h}); }),
              HasSubstr("silent for 24 ms"));
}

TEST_F(Stick, AHostThatDiesInMidMessageLeavesNothingBehind) {
  {
    Link link(board_.claim(), "A", kPatient);
    EXPECT_FALSE(from_body<bool>(link.ask(Kind::open, to_bytes(Open{"half", 30U << 20U, 0}))));
    link.ask(Kind::upload, "the start");
  }
  board_.to_stick.push(
      encode({Kind::upload, 1, 1}, std::string(2 * kPieceBytes, 'x')).substr(0, kPieceBytes));
  board_.to_host.push("the end of an answer that nobody read");
  run_and_check(*load(net_, pool())->create_request());
}

TEST_F(Stick, ABadRequestLosesNoStick) {
  Net net;
  net.output(net.add(ops::Gather{}, {net.input({4}), net.input(Tensor::ints({2}))}));
  const auto request = with_standby(net)->create_request();
  EXPECT_THAT(error_of([&] { request->run({{net.data[0], Tensor::ints({4})}}); }), HasSubstr("outside"));
  EXPECT_EQ(sticks_->links("A").size(), 1U);
  EXPECT_THAT(events(), ElementsAre());
}

TEST_F(Stick, StateStaysOnItsStickAndStartsAfreshOnAnother) {
  Board& second = bus_.add("B");
  const auto request = load(counter(), watch(pool()), counting_)->create_request();
  std::array<StreamState, 2> states;
  const size_t before = board_.to_stick.bytes() + second.to_stick.bytes();
  for (int turn = 1; turn <= 3; ++turn) {
    for (StreamState& state : states) EXPECT_EQ(count(*request, state), turn);
  }
  EXPECT_LT(board_.to_stick.bytes() + second.to_stick.bytes() - before, 2000 * sizeof(float));
  board_.unplug();
  std::vector<std::string> outcomes;
  for (StreamState& state : states) {
    const float value = count(*request, state);
    outcomes.push_back(fmt::format("{} {}", static_cast<int>(value), state.take_loss().value_or("kept")));
  }
  EXPECT_THAT(outcomes, testing::UnorderedElementsAre(
                            "4 kept", "1 stick A was lost with the stream's state, which starts afresh"));
  EXPECT_THAT(events(),
              ElementsAre("usb:A down: device usb:A is down, and usb:B takes over: it was unplugged"));
  states[0].reset();
  EXPECT_EQ(count(*request, states[0]), 1);
  EXPECT_FALSE(states[0].take_loss());
}

TEST_F(Stick, AStreamThatMovesToTheCpuAndBackIsResetAndSaysSo) {
  const auto request = with_standby(counter(), counting_)->create_request();
  StreamState state;
  count(*request, state);
  EXPECT_EQ(count(*request, state), 2);
  board_.unplug();
  float value = count(*request, state);
  EXPECT_EQ(value, 1);
  EXPECT_THAT(state.take_loss().value(), HasSubstr("moved from device usb to cpu"));
  board_.plugged = true;
  for (float last = 0; value == last + 1; std::this_thread::sleep_for(2ms))
    last = std::exchange(value, count(*request, state));
  EXPECT_EQ(value, 1);
  EXPECT_THAT(state.take_loss().value(), HasSubstr("moved from device cpu to usb"));
}

TEST_F(Stick, APoolSharesWorkAndLosesNoRequestWithAStick) {
  Board& second = bus_.add("B");
  bus_.add("tiny", 1000);
  const auto executable = load(net_, watch(pool()));
  const auto request = executable->create_request();
  const auto both_work = [&] {
    const std::array before{board_.to_host.bytes(), second.to_host.bytes()};
    for (int turn = 0; turn < 3; ++turn) run_and_check(*request);
    return board_.to_host.bytes() > before[0] && second.to_host.bytes() > before[1];
  };
  EXPECT_TRUE(both_work());
  const std::jthread other([&] { run_until_events(*executable->create_request(), 3); });
  second.unplug();
  run_until_events(*request, 2);
  second.plugged = true;
  run_until_events(*request, 3);
  EXPECT_THAT(
      events(),
      ElementsAre(StartsWith("usb:tiny down: device usb:tiny cannot take the model, which runs on usb:"),
                  StartsWith("usb:B down"), "usb:B up: device usb:B is back"));
}

TEST_F(Stick, ASerialTakesOnlyItsStick) {
  bus_.add("B");
  EXPECT_EQ(pool("B")->summary(), "pools B");
  EXPECT_EQ(board_.to_stick.bytes(), 0U);
  EXPECT_THAT(pool("C")->absence(), StartsWith("no stick with the serial C is plugged in"));
}

TEST_F(Stick, AListPicksUpAStickThatWasAbsentAtTheStart) {
  board_.unplug();
  const auto request = with_standby(net_)->create_request();
  run_and_check(*request);
  Board& tiny = bus_.add("tiny", 1000);
  run_until_events(*request, 2);
  for (tiny.unplug(); !sticks_->links("tiny").empty();) run_and_check(*request);
  board_.plugged = true;
  run_until_events(*request, 3);
  for (const size_t before = board_.to_host.bytes(); board_.to_host.bytes() == before;)
    run_and_check(*request);
  board_.unplug();
  run_until_events(*request, 4);
  board_.plugged = true;
  run_until_events(*request, 5);
  EXPECT_THAT(
      events(),
      ElementsAre(
          StartsWith("usb down: device usb is absent, so the model runs on cpu: no stick is plugged in"),
          StartsWith("usb down: device usb cannot take the model: stick tiny: the model needs"),
          "usb up: device usb is up",
          "usb down: device usb is down, and cpu takes over: stick A: it was unplugged",
          "usb up: device usb is back"));
}

}  // namespace
}  // namespace sluice::usb::test
