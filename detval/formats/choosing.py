"""Settles which files of a source to read, in which format and of which split. Every format's probe is asked."""

import os
from collections.abc import Callable
from typing import NamedTuple

from detval.data.records import Records
from detval.errors import InputError, listing, plural, quote
from detval.formats.base import Claim, Request
from detval.formats.registry import Format, formats_of
from detval.formats.shared.layout import is_note, same_split, split_of
from detval.formats.shared.splits import settle_split
from detval.io.files import File
from detval.io.readings import Basis, Reading
from detval.runtime.interface import advice
from detval.runtime.output import note_inputs

_MOST_COMPARED = 4  # More sources than this in one folder are not read to see whether they are the same.
_MOST_NAMED = 3


class Offer(NamedTuple):
    format: Format
    claim: Claim

    @property
    def files(self) -> set[File]:
        return {*self.claim.files, *self.claim.covers}

    @property
    def path(self) -> str:
        """Of its one file, or of the folder that holds its files."""
        names = [file.name for file in self.claim.files]
        return names[0] if len(names) == 1 else os.path.commonpath([names[0], names[-1]])


def read_source(request: Request, have_same_data: Callable[[Records, Records], bool]) -> Records:
    """The rows of the one reading that the rule allows."""
    offers = _offers(request)
    note_inputs(file.name for offer in offers for file in offer.files if file.is_on_disk)
    chosen = _settle(_of_one_split(offers, request), request, have_same_data)
    if len(chosen.claim.files) == 1 and request.source.is_folder and chosen.claim.files[0].suffix != ".txt":
        request.choices.source = chosen.path
    records = chosen.format.module.read(chosen.claim.files, request)
    request.choices.not_read += _other_files(request, set().union(*(offer.files for offer in offers)))
    records.choices = request.choices
    return records


def _offers(request: Request) -> list[Offer]:
    formats = formats_of(request.side)
    if named := request.choices.option(request.format_option):
        asked = [formats[named]]
    else:
        asked = [own for own in formats.values() if not request.kinds.keys().isdisjoint(own.kinds)]
    offers: list[Offer] = []
    for own in asked:
        offers += [Offer(own, claim) for claim in own.module.probe(request)]
        if offers and offers[-1].claim.is_certain:
            break
    if request.truth is not None and request.source.is_folder:  # A folder may hold the ground truth too.
        read = request.truth.choices.files
        offers = [own for own in offers if os.path.join(os.getcwd(), own.claim.files[0].name) not in read] or offers
    if describing := [offer for offer in offers if offer.claim.covers]:  # It states what the data set is.
        return describing
    if fitting := [offer for offer in offers if not offer.claim.is_fallback]:
        return fitting
    if named and (offers := offers or _whatever_there_is(formats[named], request)):
        return offers
    if len(offers) == 1:
        return offers
    raise _nothing_fits(request, named)


def _whatever_there_is(named: Format, request: Request) -> list[Offer]:
    """A format that the user names is the one read, so its reader gets the files that its probe did not want."""
    if not request.source.is_folder:
        return [Offer(named, Claim(request.source.files))]
    groups = (request.box_files if kind == "text" else request.files(kind) for kind in named.kinds)
    return [Offer(named, Claim(files)) for files in groups if files][:1]


def _nothing_fits(request: Request, named: str | None) -> InputError:
    source = request.source
    found = listing(file.base_name for file in source.files) if source.is_folder else f"{next(iter(request.kinds))}"
    if request.is_detections and request.files("xml"):
        return InputError(
            f"{source.name}: found XML that holds no scores; are the ground truth and detections swapped?"
        )
    expected = named or f"one of the formats {', '.join(formats_of(request.side))}"
    remedy = "" if named else advice(f"name the format with {{{request.format_option}}}")
    return InputError(
        f"{source.name}: found {found if source.files else 'no file'}, expected {request.side} in {expected}{remedy}"
    )


def _of_one_split(offers: list[Offer], request: Request) -> list[Offer]:
    """Scoring the training images along with the others would lower every number in silence."""
    options = request.choices.options
    is_picked = options.get("image_set") is not None and options.get("split") is None and not request.is_detections
    if is_picked and any(len(offer.claim.files) > 1 for offer in offers):  # The image set picks among the files.
        return offers
    offers = [part for offer in offers for part in _by_split(offer, request)]
    splits = sorted({offer.claim.split for offer in offers if offer.claim.split})
    if not splits:
        return offers
    if request.truth is not None:
        wanted = request.truth.choices.taken.get("split", "")
        readings = [Reading(own, own, basis=Basis.STATED if same_split(own, wanted) else Basis.FITS) for own in splits]
        split = request.choices.settle("split", readings, remedy="name the folder of one")
    else:
        split = settle_split(request, splits, "val" if request.files("yaml") else None)
    return [offer for offer in offers if offer.claim.split in (split, None)]


def _by_split(offer: Offer, request: Request) -> list[Offer]:
    if offer.claim.covers:  # It says itself where its splits are.
        return [offer]
    of_folder = {folder: split_of(folder, request.source) for folder in {file.folder for file in offer.claim.files}}
    parts: dict[str | None, list[File]] = {}
    for file in offer.claim.files:
        parts.setdefault(of_folder[file.folder], []).append(file)
    return [Offer(offer.format, offer.claim._replace(files=files, split=split)) for split, files in parts.items()]


def _settle(offers: list[Offer], request: Request, have_same_data: Callable[[Records, Records], bool]) -> Offer:
    if len(offers) == 1:
        request.choices.state("format", offers[0].format.name)
        return offers[0]
    files = [offer.files for offer in offers]
    are_same_files = all(own == files[0] for own in files)
    if not are_same_files:  # A firmer claim says what a file is, but not which of several files is meant.
        offers = _not_outranked(offers, files)

    def same(first: Offer, second: Offer) -> bool:
        if are_same_files or len(offers) > _MOST_COMPARED:
            return False
        try:
            return have_same_data(_trial(first, request), _trial(second, request))
        except InputError:
            return False

    readings = [
        Reading(
            offer.format.name,
            offer,
            {request.format_option: offer.format.name},
            offer.claim.basis if are_same_files else Basis.FITS,
            "" if are_same_files else _described(offer),
        )
        for offer in offers
    ]
    return request.choices.settle("format", readings, same, "" if are_same_files else "name the one to read")


def _not_outranked(offers: list[Offer], files: list[set[File]]) -> list[Offer]:
    firmest: dict[File, Basis] = {}
    for offer, own in zip(offers, files, strict=True):
        firmest |= {file: offer.claim.basis for file in own if firmest.get(file, -1) < offer.claim.basis}
    return [
        offer for offer, own in zip(offers, files, strict=True) if any(firmest[f] == offer.claim.basis for f in own)
    ]


def _trial(offer: Offer, request: Request) -> Records:
    return offer.format.module.read(offer.claim.files, Request(request.source, request.choices.copy(), request.truth))


def _described(offer: Offer) -> str:
    files = offer.claim.files
    return quote(offer.path) if len(files) == 1 else f"{plural(len(files), 'file')} such as {quote(files[0].name)}"


def _other_files(request: Request, claimed: set[File]) -> list[str]:
    """Files of a kind that may hold annotations, which no format took and which were not read for names or sizes."""
    source = request.source
    files = [file for own in request.kinds.values() for file in own if file not in claimed]
    by_folder: dict[str, list[str]] = {}
    for file in files:
        if not is_note(file, source) and not file.was_read:
            inner = file.folder[len(source.name) :].strip(os.sep).partition(os.sep)[0]
            by_folder.setdefault(os.path.join(source.name, inner) if inner else source.name, []).append(file.name)
    return [
        text
        for folder, names in by_folder.items()
        for text in (names if len(names) <= _MOST_NAMED else [f"{plural(len(names), 'file')} in {folder}"])
    ]
