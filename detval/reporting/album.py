"""All the pictures of a page, within one budget of bytes.

A card has a close view, and a wide one for when it is enlarged. Its photo covers the wide view, and is shared with the
image's other cards if it is the whole image. Views and marks are in the data's coordinates.
"""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from PIL.Image import Image

from detval.display.table import printable
from detval.reporting.examples import Tags
from detval.reporting.marks import ROLES, Drawing, Mark
from detval.reporting.pictures import Photo, Pictures, photo_of
from detval.runtime.arrays import Floats
from detval.runtime.progress import track
from detval.runtime.threads import even_spans, stream_tasks

Member = TypeVar("Member")

PICTURE_BYTES = 6_500_000  # For photos and outlines. The photos get at least half.
_BYTES_PER_PIXEL = 0.12  # About what a photograph takes in the page, until some have been measured.
_MOST_OVERRUN = 2.5
_LONGEST_SIDE = 1280
_SHAPE = np.array([4.0, 3.0])  # of a close view
_CLOSE_WIDTH = 320  # Pixels that a close view should have, where the image has them.
_NARROWEST = 64  # pixels of the image
_MARGIN = 1.5  # A close view's size, as a multiple of its subject's.
_WIDER = (1.5, 4.0)  # The least and the most that a wide view is of a close one, unless it is the whole image.
_WHOLE_IMAGE_CLAIM = 4  # It gets the bytes of this many close-ups.
_IMAGES_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Card:
    name: str  # Of its image or sample.
    title: str
    text: str
    drawing: Drawing | None = None
    tags: Tags | None = None


class _Views(NamedTuple):
    close: list[float]  # x, y, width and height
    wide: list[float]
    aspect: float  # of the wide view, on screen
    photo: Photo | None


class _Share(NamedTuple):
    """For each claim."""

    pixels: float
    most_bytes: float


class Album:
    """`extents` are the images' widths and heights in the data's units, or NaN."""

    def __init__(self, extents: Floats, pictures: Pictures | None, threads: int) -> None:
        self.cards: list[Card] = []
        self.pictures = pictures
        self._extents, self._threads = extents, threads

    def add(self, cards: Iterable[Card]) -> list[int]:
        """Returns their numbers, by which the page refers to them."""
        start = len(self.cards)
        self.cards.extend(cards)
        return list(range(start, len(self.cards)))

    def data(self) -> dict[str, object]:
        """For the script. What several cards share stands once."""
        photos: dict[str, int] = {}
        marks: dict[Mark, int] = {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # Such as on very large photos, and on damaged EXIF.
            entries, views = [], self._all_views()
        for number, card in enumerate(self.cards):
            entry: dict[str, object] = {key: printable(getattr(card, key)) for key in ("name", "title", "text")}
            entry |= asdict(card.tags) if card.tags else {}
            if card.drawing and (own := views.get(number)):
                entry |= own._asdict() | {
                    "photo": own.photo and _number_of(own.photo.uri, photos),
                    "marks": [_number_of(mark, marks) for mark in card.drawing.marks],
                    "stressed": card.drawing.stressed,
                    "undrawn": card.drawing.undrawn,
                }
            entries.append(entry)
        return {"cards": entries, "photos": list(photos), "marks": list(marks), "roles": ROLES}

    def _all_views(self) -> dict[int, _Views]:
        """Each image is decoded once. Each run of images gets its share of the bytes that the earlier ones left."""
        by_image: dict[int, dict[int, Drawing]] = defaultdict(dict)
        for number, card in enumerate(self.cards):
            if card.drawing:
                by_image[card.drawing.image][number] = card.drawing
        groups = list(by_image.values())
        claims = [sum(map(_claim, group.values())) for group in groups]
        views: dict[int, _Views] = {}
        marks = {mark for group in groups for drawing in group.values() for mark in drawing.marks}
        budget = max(PICTURE_BYTES - sum(len(mark.path) + len(mark.dots) for mark in marks), PICTURE_BYTES // 2)
        photos: set[Photo] = set()
        spans = even_spans(len(groups), _IMAGES_AT_ONCE)
        for start, stop in track(spans, "Cropping pictures", len(spans)):
            work = partial(self._views_of, share=_share(budget, photos, sum(claims[start:stop]), sum(claims[stop:])))
            for own in stream_tasks(work, groups[start:stop], self._threads):
                views |= own
                photos.update(view.photo for view in own.values() if view.photo)
        return views

    def _views_of(self, drawings: dict[int, Drawing], share: _Share) -> dict[int, _Views]:
        """For the cards of one image."""
        image = next(iter(drawings.values())).image
        picture = self.pictures.decoded(image) if self.pictures else None
        marks, extent = [mark for drawing in drawings.values() for mark in drawing.marks], self._extents[image]
        if picture:
            size = np.array(picture.size, np.float64)
            extent = np.where(np.isnan(extent), size, extent)
        elif marks:
            extent, size = _blank_sheet(extent, marks)
        else:
            return {}
        unit = np.tile(size / extent, 2)
        closes = [_close_view(None if own.focus is None else own.focus * unit, size) for own in drawings.values()]
        shots = _shots(picture, size, closes, list(map(_claim, drawings.values())), share)
        return {
            number: _Views(_view_box(close / unit), _view_box(wide / unit), _aspect(wide), photo)
            for number, close, (wide, photo) in zip(drawings, closes, shots, strict=True)
        }


def _share(budget: int, taken: Collection[Photo], claims: int, later_claims: int) -> _Share:
    spent, pixels = sum(len(photo.uri) for photo in taken), sum(photo.pixels for photo in taken)
    even = max(budget - spent, 1) / (claims + later_claims)
    # Encoding again is slow, so a photo may take more than its share, at the cost of up to half of the later ones'.
    most = even * min(1 + later_claims / claims / 2, _MOST_OVERRUN)
    return _Share(even / (spent / pixels if taken else _BYTES_PER_PIXEL), most)


def _shots(
    picture: Image | None, size: Floats, closes: Sequence[Floats], claims: Sequence[int], share: _Share
) -> list[tuple[Floats, Photo | None]]:
    """The wide view and the photo of each card. All share the whole image, if that leaves their close views sharp."""
    whole = np.concatenate([[0, 0], size])
    if picture is None:
        return [(whole, None)] * len(closes)
    scale = _affordable_scale(whole, sum(claims) * share.pixels)
    if all(scale >= _wanted_scale(close) for close in closes):
        return [(whole, photo_of(picture, whole, scale, sum(claims) * share.most_bytes))] * len(closes)
    shots: list[tuple[Floats, Photo | None]] = []
    for close, claim in zip(closes, claims, strict=True):
        wide = _wide_view(close, size, claim * share.pixels)
        scale = _affordable_scale(wide, claim * share.pixels)
        shots.append((wide, photo_of(picture, wide, scale, claim * share.most_bytes)))
    return shots


def _number_of(member: Member, numbers: dict[Member, int]) -> int:
    return numbers.setdefault(member, len(numbers))


def _claim(drawing: Drawing) -> int:
    return _WHOLE_IMAGE_CLAIM if drawing.focus is None else 1


def _blank_sheet(extent: Floats, marks: Sequence[Mark]) -> tuple[Floats, Floats]:
    """The extent and the size in pixels of what stands in for a missing picture."""
    reach = np.maximum(1.05 * np.max([mark.box[2:] for mark in marks], axis=0), 1e-3)
    extent = np.where(np.isnan(extent), reach, extent)
    return extent, extent * max(200 / extent.max(), 1)


def _close_view(box: Floats | None, size: Floats) -> Floats:
    """The corners of a 4:3 view of a box, or of the whole image. It leaves the image only where it is the larger."""
    span = _SHAPE * (size / _SHAPE).max()
    if box is None:
        return _placed(size / 2, span, size)
    fitted = _SHAPE * max(_MARGIN * ((box[2:] - box[:2]) / _SHAPE).max(), _NARROWEST / _SHAPE[0])
    return _placed((box[:2] + box[2:]) / 2, np.minimum(fitted, span), size)


def _wide_view(close: Floats, size: Floats, pixels: float) -> Floats:
    """As wide as so many pixels allow while the close view stays sharp. It lies on whole pixels of the image."""
    span = close[2:] - close[:2]
    factor = np.clip(np.sqrt(pixels / span.prod()) / _wanted_scale(close), *_WIDER)
    view = _placed((close[:2] + close[2:]) / 2, np.minimum(factor * span, size), size)
    return np.clip(np.concatenate([np.floor(view[:2]), np.ceil(view[2:])]), 0, np.tile(size, 2))


def _placed(centre: Floats, span: Floats, size: Floats) -> Floats:
    low = np.where(span > size, (size - span) / 2, np.clip(centre - span / 2, 0, np.maximum(size - span, 0)))
    return np.concatenate([low, low + span])


def _wanted_scale(close: Floats) -> float:
    return min(_CLOSE_WIDTH / (close[2] - close[0]), 1.0)


def _affordable_scale(view: Floats, pixels: float) -> float:
    span = view[2:] - view[:2]
    return min((pixels / span.prod()) ** 0.5, _LONGEST_SIDE / span.max(), 1.0)


def _view_box(view: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in (*view[:2], *(view[2:] - view[:2]))]


def _aspect(view: Floats) -> float:
    return float(f"{(view[2] - view[0]) / (view[3] - view[1]):.4g}")
