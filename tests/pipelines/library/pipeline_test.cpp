// Pipelines: what goes in and comes out, and how they stop.

#include <atomic>

#include "app.hpp"

namespace app {
namespace {

TEST(Library, GivesEventsAsResultsAndMessages) {
  const Folder folder;
  Pipeline pipeline("appsrc ! " + detector() + "! sluicetrack ! sluicezones ! appsink name=yard");
  pipeline.set("sluicezones", "config",
               folder.write("a \"b\" !.toml",
                            "[[zone]]\nname = 'right'\npoints = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]"));
  std::vector<std::string> messages;
  pipeline.on_message([&](const sluice::Message& message) {
    if (message.kind == sluice::Message::Kind::element) messages.push_back(message.text);
  });
  pipeline.start();
  for (int step = 0; step < 24; ++step) pipeline.push(red_at(2 * step), step / 8.0);
  pipeline.end();
  pipeline.wait();
  EXPECT_ERROR(pipeline.push(red_at(0), 9), "has ended");
  std::vector<Results> eventful;
  for (int step = 0; step < 24; ++step) {
    const Results results = pipeline.poll().value();
    EXPECT_THAT(std::tuple(results.stream(), results.number(), results.seconds()),
                FieldsAre("yard", step, step / 8.0));
    if (!results.events().empty()) eventful.push_back(results);
  }
  EXPECT_FALSE(pipeline.next());
  ASSERT_EQ(eventful.size(), 1);
  const Event event = eventful[0].events().at(0);
  EXPECT_THAT(std::tuple(event.type(), event.zone(), event.label(), event.track()),
              FieldsAre("zone-enter", "right", "red", 1));
  EXPECT_THAT(eventful[0].counts(), ElementsAre(FieldsAre("right", 1, 0, 1)));
  EXPECT_THAT(messages,
              ElementsAre(AllOf(StartsWith("sluice-event"), HasSubstr("type=(string)zone-enter"),
                                HasSubstr("pts=(double)" + PrintToString(*eventful[0].seconds()))),
                          AllOf(HasSubstr("type=(string)zone-leave"), HasSubstr("reason=(string)end"))));
}

TEST(Library, PassesSamplesBesideFrames) {
  Pipeline pipeline("appsrc name=eye ! " + detector() + "! appsink name=seen " +
                    "appsrc name=ear ! audioconvert ! audio/x-raw,format=F32LE ! appsink name=heard");
  pipeline.start();
  EXPECT_ERROR(pipeline.push(red_at(0), 0), "several appsrcs");
  for (const double seconds : {0.0, 0.25}) {
    pipeline.push(Tensor::of(std::vector<int16_t>(4000, 16384), {2000, 2}), 8000, "ear");
    const Results heard = pipeline.next().value();
    EXPECT_THAT(std::tuple(heard.stream(), heard.seconds(), heard.samples()->shape),
                FieldsAre("heard", seconds, Shape{2000, 2}));
    EXPECT_EQ(heard.samples()->as<float>()[3999], 0.5);
  }
  pipeline.push(red_at(4), 0, "eye");
  EXPECT_THAT(pipeline.next().value(), ShowsRedAt(4));
}

TEST(Library, StopsAndEndsAtAnyMoment) {
  const std::string endless = "videotestsrc ! video/x-raw,width=32,height=32 ! " + detector() + "! appsink";
  Pipeline ended(endless);
  ended.start();
  ASSERT_TRUE(ended.next());
  ended.end();
  while (ended.next()) continue;

  std::atomic<int> calls = 0;
  Pipeline stopped(endless);
  stopped.on_results([&](const Results&) {
    ++calls;
    stopped.stop();
  });
  stopped.start();
  stopped.wait();
  stopped.stop();
  EXPECT_EQ(calls, 1);

  Pipeline failed(endless);
  failed.on_results([&](const Results&) { failed.wait(); });
  failed.start();
  EXPECT_ERROR(failed.wait(), "cannot wait for its own");
}

TEST(Library, AWaitCanBeInterrupted) {
  Pipeline pipeline("appsrc ! " + detector("! appsink"));
  pipeline.start();
  {
    const Interruptible at_once([] { return true; });
    EXPECT_ERROR(pipeline.next(), "cancelled");
  }
  pipeline.push(red_at(4), 0);
  EXPECT_THAT(pipeline.next().value(), ShowsRedAt(4));
}

TEST(Slow, APipelineWhoseResultsNobodyTakesSaysSo) {
  Pipeline pipeline("videotestsrc ! video/x-raw,width=8,height=8 ! appsink");
  pipeline.start();
  EXPECT_ERROR(pipeline.wait(), "64 results hold up the pipeline");
  EXPECT_FALSE(pipeline.next()->inferred());
}

}  // namespace
}  // namespace app
