"""GStreamer pipelines, without PyGObject."""

import atexit
import collections
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import ArrayLike

from sluice._arrays import dense
from sluice._binding import native, options_of, why_no_pipelines
from sluice.errors import Error
from sluice.frames import Frame, PixelFormat, copy_of, frame_of
from sluice.results import Picture, Results

Stage = Callable[[Results], Results | None]


class Message(NamedTuple):
    """From an element. The text of an `element` message is its GstStructure."""

    kind: Literal["info", "warning", "element"]
    source: str
    text: str


def _with_picture(results: "native.Results") -> Results:
    frame = results.frame()
    return Results._of(results if frame is None else results.without_frame(), Picture(frame))


def _staged(stage: Stage, raised: list[BaseException]) -> Callable[["native.Results"], "native.Results"]:
    def call(given: "native.Results") -> "native.Results":
        try:
            changed = stage(_with_picture(given))
            if not isinstance(changed, Results | None):
                raise TypeError(f"a stage gives Results or None, not {type(changed).__name__}")
            return given if changed is None else changed._native
        except BaseException as error:
            # It would end the loop over the results as if they were all there.
            raised.append(
                RuntimeError("a stage raised StopIteration") if isinstance(error, StopIteration) else error
            )
            raise

    return call


class Pipeline:
    """Runs a launch line once.

    Iterating gives the results that reach each `appsink`, and `push` feeds an `appsrc`. It starts with its
    `with` block, or when it is first used. It stops when the block ends, or nothing refers to it any more.
    """

    def __init__(
        self,
        launch: str,
        *,
        stages: Mapping[str, Stage] | None = None,
        on_message: Callable[[Message], object] | None = None,
        frame_memory: float = 256e6,
    ) -> None:
        """`stages` names elements, such as `identity name=mine`, and a function to call on each frame after
        each. What it returns replaces the results for the elements that follow; None keeps them.

        The latest results keep their pictures, in about `frame_memory` bytes. With 0 no frame is copied, and
        a GPU's frames stay there. Without `on_message`, warnings go to standard error.
        """
        if why_no_pipelines:
            raise Error(f"a Pipeline needs GStreamer, both now and when Sluice is built: {why_no_pipelines}")
        self._native = native.Pipeline(launch)
        self._started = False
        self._callbacks: list[Callable[..., Any]] = []
        self._raised: list[BaseException] = []
        self._frame_memory = frame_memory
        self._pictures: collections.deque[Picture] = collections.deque()
        if frame_memory > 0:
            self._native.keep_frames()
        for element, stage in (stages or {}).items():
            self._native.add_stage(element, self._held(_staged(stage, self._raised)))
        if on_message:
            kinds: tuple[Literal["info", "warning", "element"], ...] = ("info", "warning", "element")
            self._native.on_message(
                self._held(lambda kind, source, text: on_message(Message(kinds[kind], source, text)))
            )
        _running.add(self)

    def _held(self, callback: Callable[..., Any]) -> Callable[..., Any]:
        """The library gets a weak reference: the collector cannot see a cycle that goes through it."""
        self._callbacks.append(callback)
        weak = weakref.proxy(callback)
        return lambda *arguments: weak(*arguments)

    def set(self, element: str, /, **properties: object) -> None:
        """Sets properties, such as paths, with no quoting. `element` is a name, or a unique kind."""
        for name, value in options_of(properties).items():
            self._native.set(element, name, value)

    def start(self) -> None:
        """Loads the models, unless that has been done."""
        if not self._started:
            self._started = True
            self._native.start()

    def _call(self, method: Callable[..., "native.Results | None"], *arguments: object) -> Results | None:
        """What a stage raised is raised here, as it was."""
        try:
            self.start()
            given = method(*arguments)
        except Error:
            if self._raised:
                raise self._raised[0] from None
            raise
        if given is None:
            return None
        results = _with_picture(given)
        if results._picture.frame is not None:
            self._pictures.append(results._picture)
            while len(self._pictures) > max(self._frame_memory / (3 * results.width * results.height), 1):
                self._pictures.popleft().frame = None
        return results

    def push(
        self,
        picture: ArrayLike | Frame,
        seconds: float,
        *,
        format: PixelFormat = "rgb",
        input: str = "",
        copy: bool = True,
    ) -> None:
        """Gives an `appsrc` a frame, and waits while the pipeline is behind. `input` names one of several.

        The pixels are read later. So they are copied, unless `copy=False` promises that they will not change.
        """
        own = copy_of(picture) if copy else picture
        self._call(self._native.push_frame, frame_of(own, format), seconds, input)

    def push_samples(self, samples: ArrayLike, rate: int, *, input: str = "") -> None:
        """Gives an `appsrc` its next samples: float32 or int16, as (count,) or (count, channels)."""
        self._call(self._native.push_samples, *dense(samples), rate, input)

    def end(self) -> None:
        """Ends every source. What is under way still gives results, and files are finished."""
        self._call(self._native.end)

    def poll(self) -> Results | None:
        """The next results, if any are ready."""
        return self._call(self._native.poll)

    def wait(self) -> None:
        """Until the end, for a pipeline that has no `appsink`."""
        self._call(self._native.wait)

    def stop(self) -> None:
        """Drops what is under way."""
        self._native.stop()

    @property
    def duration(self) -> float | None:
        """In seconds. None for a live source, and until a file has given its first frame."""
        return self._native.duration()

    @property
    def position(self) -> float | None:
        """The time of the last results or, with no `appsink`, how far the sinks are."""
        return self._native.position()

    def __iter__(self) -> Iterator[Results]:
        return self

    def __next__(self) -> Results:
        results = self._call(self._native.next)
        if results is None:
            raise StopIteration
        return results

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Unless an error ends the block, files that the pipeline writes are finished first."""
        try:
            if error is None or isinstance(error, KeyboardInterrupt):
                self._call(self._native.finish)
        finally:
            self.stop()


_running: weakref.WeakSet[Pipeline] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Their threads must not call into Python as it exits."""
    for pipeline in list(_running):
        pipeline.stop()
