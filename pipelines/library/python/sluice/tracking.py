"""Tracks, zones and lines, for results from any detector. Each object serves one stream."""

from sluice._binding import native, options_of
from sluice.errors import InputError
from sluice.frames import FilePath
from sluice.results import Event, Results


def _time_of(results: Results, seconds: float | None) -> float:
    seconds = results.seconds if seconds is None else seconds
    if seconds is None:
        raise InputError("these results have no time: give the frame's, in seconds, such as number / rate")
    return seconds


class Tracker:
    """Gives objects ids that last, as `sluicetrack` does."""

    def __init__(self, *, camera_motion: bool = True, **options: float) -> None:
        """The options are the element's: `threshold`, `min_hits`, `max_age`, `still_age` and `coast`.

        It allows for a shaking or panning camera where results have their picture.
        """
        self._native = native.Tracker(options_of(options))
        self._camera_motion = camera_motion

    def update(self, results: Results, seconds: float | None = None) -> Results:
        """The same results with tracks. `seconds` is the frame's time, which a pipeline's results know."""
        frame = results._picture.load() if self._camera_motion else None
        return results._changed(self._native.update(results._native, _time_of(results, seconds), frame))


class Zones:
    """Counts tracks into zones and across lines, as `sluicezones` does."""

    def __init__(self, config: FilePath | None = None, *, zones: str | None = None) -> None:
        """`config` is a TOML file of `[[zone]]`s and `[[line]]`s, and `zones` the text of one."""
        self._native = native.Zones(options_of({"config": config, "zones": zones}))

    def update(self, results: Results, seconds: float | None = None) -> Results:
        """The same results, whose objects must have tracks, with `events` and `counts`."""
        return results._changed(self._native.update(results._native, _time_of(results, seconds)))

    def close(self) -> list[Event]:
        """At the end of the stream: ends the visits that are still open."""
        return [Event(*fields) for fields in self._native.close()]
