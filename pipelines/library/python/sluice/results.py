"""All that is known of one frame, or of one window of audio."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from sluice._arrays import Array, array_of
from sluice._binding import native, options_of
from sluice.errors import Error, FileError, InputError, SettingError
from sluice.frames import FilePath, Frame, frame_of
from sluice.objects import Findings, Mask, Object, mask_of

Names = str | Iterable[str]


class Event(NamedTuple):
    """A track at a zone or a line, an ended sound, or a transcript. What does not apply is empty or 0."""

    type: str
    zone: str
    track: int
    label: str
    direction: str
    seconds: float
    ago: float
    reason: str
    crowd: int
    start: float
    end: float
    confidence: float
    text: str = ""
    language: str = ""


class Count(NamedTuple):
    """Of a zone or a line, since the stream began."""

    entered: int
    left: int
    inside: int


def _stamp_of(path: FilePath) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(slots=True)
class Picture:
    """Where the pixels of some results are, if anywhere. A file is read again when they are wanted."""

    frame: "native.Frame | None" = None
    path: FilePath | None = None
    place: str = ""
    stamp: tuple[int, int] | None = None
    analysers: tuple[object, ...] = ()
    """Those that have seen it, with which a gallery's pictures are treated alike."""

    @classmethod
    def in_file(cls, path: FilePath) -> Self:
        return cls(None, path, os.path.abspath(path), _stamp_of(path))

    def load(self) -> "native.Frame | None":
        if self.path is None or self.frame is not None:
            return self.frame
        if _stamp_of(self.place) != self.stamp:
            raise FileError(f"{self.place} has changed or gone since it was analysed")
        return native.read_picture(os.fsencode(self.place))


class Results(Findings["native.Results"]):
    """It never changes. It is a sequence of its objects, and its arrays have a row for each.

    Indexing by a slice, indices or booleans gives results with fewer: `results[results.scores > 0.5]`.
    """

    __slots__ = ("_picture",)
    _picture: Picture

    def __init__(self, width: int, height: int, objects: Iterable[Object] = ()) -> None:
        """For what you have found yourself in a picture of that size."""
        self._native = native.Results(width, height).with_objects([found._native for found in objects])
        self._picture = Picture()

    @classmethod
    def _of(cls, results: "native.Results", picture: Picture) -> Self:
        made = cls.__new__(cls)
        made._native, made._picture = results, picture
        return made

    def _changed(self, changed: "native.Results") -> Self:
        return self._of(changed, self._picture)

    @classmethod
    def from_arrays(
        cls,
        xyxy: ArrayLike,
        scores: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        *,
        size: tuple[int, int],
        names: Sequence[str] | Mapping[int, str] | None = None,
    ) -> Self:
        """From any detector's corners, scores and class numbers. `size` is the picture's width and height."""
        corners = np.asarray(xyxy, np.float64)
        count = len(corners)
        confidences = np.ones(count) if scores is None else np.asarray(scores, np.float64)
        ids = np.zeros(count, int) if classes is None else np.asarray(classes).astype(int)
        if count and (corners.shape != (count, 4) or confidences.shape != (count,) or ids.shape != (count,)):
            raise InputError(
                f"the shapes must be (count, 4), (count,) and (count,), "
                f"not {corners.shape}, {confidences.shape} and {ids.shape}"
            )
        rows = zip(corners.tolist(), confidences.tolist(), ids.tolist(), strict=False)
        return cls(
            *size,
            (
                Object(names[id] if names else str(id), (x, y, right - x, bottom - y), score, id)
                for (x, y, right, bottom), score, id in rows
            ),
        )

    @classmethod
    def from_supervision(cls, detections: Any, *, size: tuple[int, int]) -> Self:
        """From the boxes, scores, classes and tracks of a `supervision.Detections`."""
        results = cls.from_arrays(detections.xyxy, detections.confidence, detections.class_id, size=size)
        objects = results.objects
        if (labels := detections.data.get("class_name")) is not None:
            objects = [found.with_label(str(label)) for found, label in zip(objects, labels, strict=True)]
        if (tracks := detections.tracker_id) is not None:
            objects = [found.with_track(max(int(id), 0)) for found, id in zip(objects, tracks, strict=True)]
        return results.with_objects(objects)

    def to_supervision(self) -> Any:
        """As a `supervision.Detections`. An object that has no track yet gets -1."""
        import supervision

        tracks = self.tracks
        return supervision.Detections(
            xyxy=self.xyxy,
            mask=self.masks,
            confidence=self.scores,
            class_id=self.classes,
            tracker_id=np.where(tracks > 0, tracks, -1) if self._native.tracked() or tracks.any() else None,
            data={"class_name": np.array(self.labels, str)},
        )

    @property
    def path(self) -> FilePath | None:
        """The picture file that they are of."""
        return self._picture.path

    @property
    def stream(self) -> str:
        """In a pipeline, the `stream` of its `sluicesrc`, or else the name of the `appsink`."""
        return self._native.stream()

    @property
    def number(self) -> int:
        """Counts from 0 in its stream, or in the runs of its Analyser."""
        return self._native.number()

    @property
    def seconds(self) -> float | None:
        """The frame's time, or the window's start."""
        return self._native.seconds()

    @property
    def width(self) -> int:
        """Of the picture."""
        return self._native.width()

    @property
    def height(self) -> int:
        """Of the picture."""
        return self._native.height()

    @property
    def inferred(self) -> bool:
        """False if an element skipped the frame."""
        return self._native.inferred()

    @property
    def objects(self) -> list[Object]:
        """Those that lie in no other."""
        return [Object._of(found) for found in self._native.objects()]

    @property
    def boxes(self) -> Array:
        """Rows of left, top, width and height."""
        return np.array([found.box() for found in self._native.objects()], np.float32).reshape(-1, 4)

    @property
    def xyxy(self) -> Array:
        """Rows of left, top, right and bottom."""
        boxes = self.boxes
        boxes[:, 2:] += boxes[:, :2]
        return boxes

    def _column(self, of_object: Callable[["native.Object"], Any], of_score: int) -> list[Any]:
        return [score[of_score] for score in self._native.scores()] or list(
            map(of_object, self._native.objects())
        )

    @property
    def labels(self) -> list[str]:
        """Each object's label; of a window of audio, each class's."""
        return self._column(native.Object.label, 0)

    @property
    def classes(self) -> Array:
        """The numbers of those classes."""
        return np.array(self._column(native.Object.label_id, 1), np.int64)

    @property
    def scores(self) -> Array:
        """Their confidences."""
        return np.array(self._column(native.Object.confidence, 2), np.float32)

    @property
    def tracks(self) -> Array:
        """From 1; 0 for an object that has none."""
        return np.array([found.track() for found in self._native.objects()], np.int64)

    @property
    def masks(self) -> Array | None:
        """Booleans of the shape (objects, height, width); None if no object has a mask."""
        masks = [found.mask for found in self.objects]
        if not any(masks):
            return None
        nothing = np.zeros((self.height, self.width), bool)
        return np.stack([mask.pixels(self.width, self.height) >= 128 if mask else nothing for mask in masks])

    @property
    def maps(self) -> dict[str, Mask]:
        """Floats by name: "depth", "inverse-depth", or "flow", whose cells are pixels right and down."""
        return {fields[0]: mask_of(*fields) for fields in self._native.maps()}

    @property
    def events(self) -> list[Event]:
        """What happened at zones and lines, or the sounds that have ended."""
        return [Event(*fields) for fields in self._native.events()]

    @property
    def counts(self) -> dict[str, Count]:
        """By the name of a zone or a line."""
        return {name: Count(*numbers) for name, *numbers in self._native.counts()}

    @property
    def samples(self) -> Array | None:
        """Of audio that no detector has seen, such as a filter's output: (count, channels)."""
        tensor = self._native.samples()
        return None if tensor is None else array_of(tensor)

    def json(self) -> str:
        """The line that `sluicepublish` writes, with its newline."""
        return self._native.json()

    def with_objects(self, objects: Iterable[Object]) -> Self:
        """A copy with these in place of its own: that is how to add, change or remove some."""
        return self._changed(self._native.with_objects([found._native for found in objects]))

    def _frame(self) -> "native.Frame":
        frame = self._picture.load()
        if frame is None:
            raise Error(
                "these results have no picture: a Pipeline keeps only as many as fit its frame_memory, "
                "and plot() takes one as its argument"
            )
        return frame

    @property
    def picture(self) -> Array:
        """A copy of the frame in RGB, with whatever a pipeline had drawn on it; or a transform's output."""
        return array_of(self._frame().rgb(), writable=True)

    def plot(
        self,
        picture: ArrayLike | Frame | None = None,
        *,
        draw: Names | None = None,
        blur: Names | None = None,
        keep: Names | None = None,
    ) -> Array:
        """A copy of the picture in RGB, with the results drawn. The options are those of `sluiceoverlay`."""
        frame = self._frame() if picture is None else frame_of(picture, "rgb")
        return array_of(
            self._native.draw(frame, options_of({"draw": draw, "blur": blur, "keep": keep})), writable=True
        )

    def save(
        self,
        path: FilePath,
        *,
        draw: Names | None = None,
        blur: Names | None = None,
        keep: Names | None = None,
    ) -> None:
        """Writes what `plot` gives as a JPEG or a PNG, by the file's name."""
        file = Path(path)
        format = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png"}.get(file.suffix.lower())
        if format is None:
            raise SettingError(f"{file} must end in .jpg, .jpeg or .png")
        file.write_bytes(frame_of(self.plot(draw=draw, blur=blur, keep=keep), "rgb").encode(format))

    def _repr_png_(self) -> bytes | None:
        has_picture = self._picture.frame is not None or self._picture.path is not None
        return frame_of(self.plot(), "rgb").encode("png") if has_picture else None

    def __repr__(self) -> str:
        found = [
            *map(repr, self.objects),
            *(f"{name}={one.text or '...'}" for name, one in self.attributes.items()),
        ]
        return f"<Results {self.number}: {', '.join(found) or 'no objects'}>"

    def __len__(self) -> int:
        return len(self._native.objects())

    def __iter__(self) -> Iterator[Object]:
        return iter(self.objects)

    @overload
    def __getitem__(self, index: int) -> Object: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> Self: ...
    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> Object | Self:
        if isinstance(index, bool):
            raise TypeError("labels is a list: choose by results[numpy.isin(results.labels, names)]")
        objects = self.objects
        chosen = np.arange(len(objects))[index]
        return objects[int(chosen)] if chosen.ndim == 0 else self.with_objects(objects[at] for at in chosen)
