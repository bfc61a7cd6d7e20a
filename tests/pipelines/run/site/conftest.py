from pipelines.run.recording.conftest import site, small_disk, webcam  # noqa: F401
