"""Matching across classes, for the warnings that ask whether classes were joined wrongly."""

from dataclasses import replace

import numpy as np

from detval.engine.matching import Matcher
from detval.engine.outcomes import Links
from detval.engine.protocol import ANY_AREA
from detval.engine.scorecard import Scorecard
from detval.engine.surroundings import pooled_side
from detval.runtime.arrays import Bools


def match_across_classes(card: Scorecard, detections: Bools, objects: Bools, iou: float) -> Links:
    """Match the chosen detections to the chosen objects, one to one and whatever their classes."""
    outcomes = card.outcomes
    protocol = replace(
        card.protocol, iou_thresholds=(iou,), area_ranges=(ANY_AREA,), max_detections=(), best_blocks=False
    )
    matcher = Matcher(
        protocol,
        card.inputs.geometry,
        class_count=1,
        own_label=outcomes.label,
        score=outcomes.score,
        tier=np.zeros(len(detections), np.uint8),
        object_band=np.ones(len(objects), np.uint8),
        is_region=np.zeros(len(objects), np.bool_),
    )
    found = pooled_side(outcomes.image, detections, outcomes.image_count)
    return matcher.run(found, pooled_side(outcomes.object_image, objects, outcomes.image_count), card.threads).links
