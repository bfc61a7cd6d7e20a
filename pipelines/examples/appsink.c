/* Reads a detector's results from an appsink, in a pipeline that the app builds itself.
 *
 *   gcc appsink.c $(pkg-config --cflags --libs sluice-meta gstreamer-app-1.0) -o appsink
 *   ./appsink yolox-nano yard.mp4
 */

#include <gst/app/gstappsink.h>
#include <sluice/meta.h>

static GstFlowReturn on_sample(GstAppSink* sink, gpointer frames) {
  g_autoptr(GstSample) sample = gst_app_sink_pull_sample(sink);
  const SluiceResults* results = sluice_buffer_get_results(gst_sample_get_buffer(sample));
  const guint frame = (*(guint*)frames)++;
  const SluiceObject* object;
  for (guint i = 0; results && (object = sluice_results_get_object(results, i)); ++i) {
    gfloat x, y, w, h;
    sluice_object_get_box(object, &x, &y, &w, &h);
    g_print("%u %s %.3f %.1f %.1f %.1f %.1f\n", frame, sluice_object_get_label(object),
            sluice_object_get_confidence(object), x, y, w, h);
  }
  return GST_FLOW_OK;
}

int main(int count, char** words) {
  gst_init(&count, &words);
  if (count != 3) return g_printerr("usage: appsink MODEL VIDEO\n"), 2;

  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) pipeline = gst_parse_launch(
      "sluicesrc name=source ! sluicedetect name=detect ! appsink name=sink sync=false", &error);
  if (error) return g_printerr("%s\n", error->message), 1;
  gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "detect::model", words[1], "source::uri", words[2], NULL);

  guint frames = 0;
  GstAppSinkCallbacks callbacks = {.new_sample = on_sample};
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  gst_app_sink_set_callbacks(GST_APP_SINK(sink), &callbacks, &frames, NULL);

  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  g_autoptr(GstMessage) last = gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE,
                                                          GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  if (GST_MESSAGE_TYPE(last) == GST_MESSAGE_EOS) return 0;
  gst_message_parse_error(last, &error, NULL);
  g_printerr("%s\n", error->message);
  return 1;
}
