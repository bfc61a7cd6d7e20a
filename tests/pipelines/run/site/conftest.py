from pipelines.run.recording.conftest import site, small_disk  # noqa: F401
