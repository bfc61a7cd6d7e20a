"""Speech to text, and a chain of audio models, as stages of `sluice run`."""

from pipelines.run.sites import ABSENT_CAMERA
from speech import SENTENCES, events_in, silence, spoken, words_of, write_wav
from worker import read_records, tables, wait_for


def test_what_is_said_reaches_the_outputs_and_the_history(site, speech_models, data, tmp_path):
    voice, text = SENTENCES[1]
    write_wav(
        tmp_path / "door.wav",
        silence(2),
        spoken(voice, text),
        silence(2),
        spoken(voice, "Hey Jarvis."),
        silence(2),
    )
    worker = site.start(
        tables(
            "stage",
            {"element": "infer", "model": speech_models / "melspectrogram.onnx"},
            {"element": "infer", "model": speech_models / "embedding.onnx"},
            {"element": "audiodetect", "model": speech_models / "hey-jarvis.onnx"},
            {
                "element": "transcribe",
                "model": speech_models / "whisper-tiny",
                "vad": data / "models/silero_vad.onnx",
            },
        ),
        tables("output", {"uri": "records.jsonl"}),
        tables("camera", {"name": "door", "uri": "door.wav"}),
        ABSENT_CAMERA,  # or the worker would exit when the file ends
    )
    wait_for(lambda: worker.ask("events", type="hey-jarvis") and worker.ask("events", type="transcript"))
    first = min(worker.ask("events", type="transcript"), key=lambda event: event["time"])
    assert words_of(first["text"])[:4] == words_of(text)[:4] and first["language"] == "en"
    assert worker.ask("events", type="partial-transcript") == []
    worker.stop()
    assert events_in(read_records(tmp_path / "records.jsonl"))[0]["text"] == first["text"]


def test_a_check_downloads_no_voice_detector(sluice, site, speech_models, gst_env, publisher):
    publisher.publish(b"never sent")
    stage = {"element": "transcribe", "model": speech_models / "whisper-tiny", "vad": "sample"}
    words = ["run", site.write(tables("stage", stage), ABSENT_CAMERA), "--listen", "127.0.0.1:0", "--check"]
    said = sluice(*words, env=gst_env | {"SLUICE_AUTO_PULL": "1"}, status=1).stderr
    assert "sluice models pull sample" in said and publisher.requests == 0
