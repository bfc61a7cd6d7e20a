"""Running one model, with no pipeline."""

import collections
import dataclasses
import mimetypes
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from sluice._arrays import Array, Port, array_of, dense, ports_of
from sluice._binding import native, options_of
from sluice.errors import InputError
from sluice.frames import FilePath, Frame, PixelFormat, copy_of, frame_of
from sluice.pipelines import Pipeline
from sluice.results import Picture, Results

__all__ = ["Analyser", "Model", "Port"]

Source = FilePath | Array | Frame | Results
PICTURE_ENDINGS = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


class Model:
    """Arrays in, arrays out. Several threads may run it at once."""

    def __init__(
        self,
        model: FilePath,
        *,
        device: str | None = None,
        precision: str | None = None,
        threads: int | None = None,
    ) -> None:
        """`model` is a file, a folder or a catalogue name. `threads` limits the cores of a run."""
        options = options_of({"device": device, "precision": precision, "threads": threads})
        self._native = native.Model(os.fsencode(model), options)

    @property
    def inputs(self) -> list[Port]:
        """In the model's order."""
        return ports_of(self._native.inputs())

    @property
    def outputs(self) -> list[Port]:
        """In the model's order."""
        return ports_of(self._native.outputs())

    def run(self, inputs: Array | Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> list[Array]:
        """Takes one array, a list in the model's order, or a dict by name. New shapes are compiled first."""
        if isinstance(inputs, list | tuple):
            given = [(*dense(array), "") for array in inputs]
        elif isinstance(inputs, Mapping):
            given = [(*dense(array), name) for name, array in inputs.items()]
        else:
            given = [(*dense(inputs), "")]  # type: ignore[arg-type]
        return [array_of(tensor, True) for tensor in self._native.run(given)]

    __call__ = run


def _pictures_in(folder: Path) -> list[Path]:
    pictures = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PICTURE_ENDINGS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not pictures:
        raise InputError(f"{folder} holds no pictures: stream each video by itself")
    return pictures


def _is_many(path: str) -> bool:
    return "://" in path or os.path.isdir(path) or (mimetypes.guess_type(path)[0] or "").startswith("video/")


class Analyser:
    """Pictures in, results out: a model with its description. Several threads may run it at once."""

    def __init__(self, model: FilePath, **options: object) -> None:
        """The options are the properties of `sluicedetect` and `sluiceclassify`, with `_` for `-`, and `task`
        and `threads`: `Analyser("yolox-nano", threshold=0.3, classes=["person"], device="auto")`.
        """
        self._model, self._options = os.fsencode(model), options_of(options)
        self._native = native.Analyser(self._model, self._options)

    @property
    def task(self) -> str:
        """One of detect, classify, segment, transform and infer."""
        return self._native.task()

    @property
    def assumptions(self) -> list[str]:
        """Where the description came from, and what was assumed."""
        return self._native.assumptions()

    def reset(self) -> None:
        """For a model with state or a clip: the next frame is like a video's first."""
        self._native.reset()

    def _run_one(self, source: Any, format: str) -> Results:
        earlier = None
        if isinstance(source, Results):
            picture, frame, earlier = source._picture, source._frame(), source._native
        elif isinstance(source, str | os.PathLike):
            picture = Picture.in_file(source)
            frame = native.read_picture(os.fsencode(source))
        else:
            picture = Picture(frame := frame_of(source, format))
        results = self._native.run(frame, earlier)
        picture = dataclasses.replace(
            picture, frame=results.frame() or picture.frame, analysers=(*picture.analysers, self._native)
        )
        if results.non_finite():
            warnings.warn(
                "the model gave NaN or infinity, and what that touched was dropped", RuntimeWarning, 3
            )
        return Results._of(results, picture)

    @overload
    def run(self, source: Source, *, format: PixelFormat = "rgb") -> Results: ...
    @overload
    def run(self, source: list[Any] | tuple[Any, ...], *, format: PixelFormat = "rgb") -> list[Results]: ...
    def run(
        self, source: Source | list[Any] | tuple[Any, ...], *, format: PixelFormat = "rgb"
    ) -> Results | list[Results]:
        """Takes an array of bytes or a picture file's path. A list of them gives a list, on all cores.

        It also takes another analyser's results, and adds to them; with `object_class`, on those objects.
        Say `format="bgr"` for OpenCV's arrays; `Frame` describes the formats. For a video or a folder, use
        `stream`.
        """
        if isinstance(source, list | tuple):
            return list(self._run_many(source, format))
        if isinstance(source, str | os.PathLike) and _is_many(os.fspath(source)):
            raise InputError("run() takes pictures: go through a video, a camera or a folder with stream()")
        return self._run_one(source, format)

    __call__ = run

    def _run_many(self, sources: Iterable[Any], format: str) -> Iterator[Results]:
        # A GPU needs many pictures in flight to fill its batches.
        on_cpu = self._options.get("device", b"cpu") == b"cpu"
        workers = 1 if self._native.is_temporal() else len(os.sched_getaffinity(0)) + (1 if on_cpu else 32)
        pool = ThreadPoolExecutor(workers, "sluice")
        waiting: collections.deque[Future[Results]] = collections.deque()
        try:
            for source in sources:
                waiting.append(pool.submit(self._run_one, source, format))
                if len(waiting) > 2 * workers:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def stream(
        self, source: FilePath | Iterable[Source], *, format: PixelFormat = "rgb", track: bool = False
    ) -> Iterator[Results]:
        """Gives results in order, on all cores and in flat memory.

        `source` is a video, a camera's address, a folder of pictures, or an iterable of what `run` takes.
        With `track`, the objects of a video or a camera get tracks.
        """
        if isinstance(source, str | os.PathLike) and not os.path.isdir(source):
            return self._play(source, track)
        if track:
            raise InputError("track=True is for a video or a camera: give other results to a Tracker")
        self.reset()
        if isinstance(source, str | os.PathLike):
            return self._run_many(_pictures_in(Path(source)), format)
        if isinstance(source, np.ndarray) and source.ndim < 4:
            raise InputError("stream() takes many pictures: give this one to run()")
        return self._run_many((one if isinstance(one, Results) else copy_of(one) for one in source), format)

    def _play(self, uri: FilePath, track: bool) -> Iterator[Results]:
        pipeline = Pipeline(f"sluicesrc ! sluice{self.task} name=model {'! sluicetrack' * track} ! appsink")
        pipeline.set("sluicesrc", uri=uri)
        pipeline.set(
            "model",
            model=self._model,
            **{name: value for name, value in self._options.items() if name not in ("task", "threads")},
        )
        with pipeline:
            yield from pipeline
