"""Finds each detector's weights in a checkpoint, under whatever keys and prefixes they were saved."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from detval.errors import InputError, listing, quote
from detval.prediction.checkpoints.pickles import PickledModel, StoredTensor

Keys = tuple[str, ...]  # Those that lead to a value in nested dicts.
Shapes = Mapping[str, Sequence[int]]

MOST_LEVELS = 12

# DataParallel, AveragedModel, torch.compile, activation checkpointing and FSDP put these anywhere in a name.
_WRAPPERS = ("module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_WRAPPER = rf"(?:(?:{'|'.join(_WRAPPERS)})\.)*"
# Every one of torchvision's detectors has one of these heads. What comes before it is the prefix.
_HEAD = re.compile(
    rf"(.*\.|)(?:roi_heads\.{_WRAPPER}box_predictor|head\.{_WRAPPER}classification_head)\..*weight", re.DOTALL
)
_USUAL_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net", "weights")
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|avg|averaged|shadow)(?![a-z])", re.IGNORECASE)
_COUNTERS = ("n_averaged", "num_updates", "updates", "initted", "step")  # Of the wrappers that average weights.
# One-stage heads have num_classes outputs for each anchor, beside four for its box.
_ONE_STAGE_HEADS = (
    ("classification_head.cls_logits.weight", "regression_head.bbox_reg.weight"),
    ("classification_head.module_list.0.weight", "regression_head.module_list.0.weight"),
    ("classification_head.module_list.0.1.weight", "regression_head.module_list.0.1.weight"),
)


@dataclass(frozen=True, eq=False)
class Weights:
    """One detector's, in a state dict that may hold more."""

    keys: Keys
    prefix: str
    state: Mapping[str, StoredTensor]  # Without the tensors of other detectors.

    @property
    def words(self) -> list[str]:
        """Where they lie, such as state_dict, model_ema."""
        return [*self.keys, *unwrapped(self.prefix).split(".")[:-1]]

    @property
    def is_averaged(self) -> bool:
        return any(map(_AVERAGED.search, self.words))

    @property
    def tensors(self) -> dict[str, StoredTensor]:
        """By the names that they have in the bare detector."""
        return self.under(unwrapped(self.prefix))

    @property
    def shapes(self) -> Shapes:
        return {key: tensor.shape for key, tensor in self.tensors.items()}

    def under(self, prefix: str) -> dict[str, StoredTensor]:
        named = ((unwrapped(key), tensor) for key, tensor in self.state.items())
        return {key.removeprefix(prefix): tensor for key, tensor in named if key.startswith(prefix)}

    def for_model(self, own_keys: Collection[str]) -> tuple[dict[str, StoredTensor], list[str]]:
        """By the names that they have in a model, which may itself wrap the detector. Also the names left over."""
        own_names = {unwrapped(key): key for key in own_keys}
        stored_prefix, own_prefix = unwrapped(self.prefix), _prefixes(own_names)[0]
        if f".{stored_prefix}".endswith(
            f".{own_prefix}"
        ):  # The wrapper was saved too, perhaps with tensors of its own.
            stored_prefix, own_prefix = stored_prefix.removesuffix(own_prefix), ""
        renamed = {own_prefix + key: tensor for key, tensor in self.under(stored_prefix).items()}
        tensors = {own_names.get(key, key): renamed[key] for key in renamed if key in own_names or not _is_counter(key)}
        outside = (key for key in self.state if not unwrapped(key).startswith(stored_prefix))
        return tensors, [key for key in outside if not _is_counter(key)]


def unwrapped(key: str) -> str:
    return ".".join(word for word in key.split(".") if word not in _WRAPPERS)


def dicts_in(content: Any) -> Iterator[tuple[Keys, dict[Any, Any]]]:
    """Each dict that text keys lead to, once, from the outside in."""
    level: list[tuple[Keys, Any]] = [((), content)]
    seen = set()
    for _ in range(MOST_LEVELS):
        below = []
        for keys, value in level:
            if isinstance(value, dict) and id(value) not in seen:
                seen.add(id(value))
                yield keys, value
                below += [((*keys, key), member) for key, member in value.items() if isinstance(key, str)]
        level = below


def find_weights(content: Any, path: str) -> dict[str, Weights]:
    """By what each adds to the checkpoint's name: nothing for the main ones, and such as "ema" for the others."""
    states = {keys: state for keys, values in dicts_in(content) if (state := _tensors_in(values))}
    with_heads = {keys: state for keys, state in states.items() if any(map(_HEAD.fullmatch, state))}
    # A model of the user's own has no head that we know.
    usual = {keys: state for keys, state in states.items() if all(map(_is_usual, keys))}
    if () in usual and len(usual[()]) < len(content):  # A loose tensor, such as the loss, is no state dict.
        del usual[()]
    found = [weights for keys, state in (with_heads or usual).items() for weights in _split(keys, state)]
    if not found:
        raise InputError(f"{path}: found {_described(content)}, expected tensors as model.state_dict() gives them")
    main = _main(found)
    others = [weights for weights in found if weights is not main]
    labels = [_label(weights, main) for weights in others]
    if len(set(labels)) < len(labels):
        labels = ["_".join(weights.words) for weights in others]
    if main is None:
        return dict(zip(labels, others, strict=True))
    return {"": main} | {label: _completed(weights, main) for label, weights in zip(labels, others, strict=True)}


def unread_weights(content: Any, found: Collection[Weights]) -> list[str]:
    """The keys of what looks like more weights, in a form that cannot be run."""
    read = {weights.keys[0] for weights in found if weights.keys}
    return [
        key
        for key, value in content.items()
        if key not in read and (isinstance(value, PickledModel) or (_AVERAGED.search(str(key)) and _has_tensors(value)))
    ]


def head_sizes(shapes: Shapes) -> dict[str, int]:
    """`num_classes` and `num_keypoints`, where torchvision's heads show them."""

    def shape(ending: str) -> Sequence[int]:
        return next((own for key, own in shapes.items() if key.endswith(ending) and len(own) > 1), ())

    sizes = {}
    if scores := shape("box_predictor.cls_score.weight"):
        sizes["num_classes"] = scores[0]
    for endings in _ONE_STAGE_HEADS:
        scores, boxes = map(shape, endings)
        if scores and boxes and boxes[0]:
            sizes["num_classes"] = scores[0] * 4 // boxes[0]
    if points := shape("keypoint_predictor.kps_score_lowres.weight"):
        sizes["num_keypoints"] = points[1]
    return sizes


def _tensors_in(values: dict[Any, Any]) -> dict[str, StoredTensor]:
    return {key: value for key, value in values.items() if isinstance(key, str) and isinstance(value, StoredTensor)}


def _has_tensors(value: Any) -> bool:
    """Such as a bare list of averaged parameters."""
    groups = [value, *value.values()] if isinstance(value, dict) else [value]
    members = (
        group.values() if isinstance(group, dict) else group for group in groups if isinstance(group, dict | list)
    )
    return any(isinstance(member, StoredTensor) and member.shape for group in members for member in group)


def _is_counter(key: str) -> bool:
    return key.rpartition(".")[2] in _COUNTERS


def _is_usual(key: str) -> bool:
    return key in _USUAL_KEYS or bool(_AVERAGED.search(key))


def _prefixes(keys: Collection[str]) -> list[str]:
    """What stands before each detector's head, or else before all keys."""
    if before_heads := dict.fromkeys(match[1] for key in keys if (match := _HEAD.fullmatch(key))):
        return list(before_heads)
    levels = zip(*(key.split(".")[:-1] for key in keys), strict=False)
    return ["".join(f"{words[0]}." for words in takewhile(lambda words: len(set(words)) == 1, levels))]


def _split(keys: Keys, state: dict[str, StoredTensor]) -> Iterator[Weights]:
    """One state dict may hold several detectors, as Lightning's does with an averaged copy."""
    prefixes = _prefixes(state)
    for prefix in prefixes:
        others = tuple(other for other in prefixes if not prefix.startswith(other))
        yield Weights(keys, prefix, {key: tensor for key, tensor in state.items() if not key.startswith(others)})


def _main(found: list[Weights]) -> Weights | None:
    """None if no weights stand out, as with a teacher and a student."""
    plain = [weights for weights in found if not weights.is_averaged]
    usual = [weights for weights in plain if set(weights.words) <= set(_USUAL_KEYS)]
    in_usual_place = [weights for weights in plain if set(weights.keys) <= set(_USUAL_KEYS)]
    return next((group[0] for group in (found, plain, usual, in_usual_place) if len(group) == 1), None)


def _label(weights: Weights, main: Weights | None) -> str:
    if any(match.lower() == "ema" for word in weights.words for match in _AVERAGED.findall(word)):
        return "ema"
    shared = {*_USUAL_KEYS, *(main.words if main else ())}
    return "_".join(word for word in weights.words if word not in shared) or "_".join(weights.words)


def _completed(weights: Weights, main: Weights) -> Weights:
    """An average is often kept of the trained parameters alone. The rest is then that of the model itself."""
    if not weights.is_averaged or not weights.tensors.keys() < main.tensors.keys():
        return weights
    return replace(weights, prefix="", state=main.tensors | weights.tensors)


def _described(content: Any) -> str:
    values = content.values() if isinstance(content, dict) else [content]
    if model := next((value for value in values if isinstance(value, PickledModel)), None):
        return f"a pickled {quote(model.name)}, which only its own code could rebuild"
    return f"the keys {listing(content)}" if isinstance(content, dict) else f"a {type(content).__name__}"
