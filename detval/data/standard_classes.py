"""The classes of COCO and PASCAL VOC, which detectors number without naming them."""

# The ids of COCO's 80 classes, among the 91 that were planned.
COCO_IDS = tuple(key for key in range(1, 91) if key not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
COCO_NAMES = tuple(
    name.replace("_", " ")
    for name in """person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
    parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie suitcase
    frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket bottle
    wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair
    couch potted_plant bed dining_table toilet tv laptop mouse remote keyboard cell_phone microwave oven toaster sink
    refrigerator book clock vase scissors teddy_bear hair_drier toothbrush""".split()
)
VOC_NAMES = tuple(
    """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant
    sheep sofa train tvmonitor""".split()
)
_VOC_FOR_COCO = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}
# The six classes that the two spell differently, in both directions. Darknet lists COCO's under VOC's names.
OTHER_SPELLING = _VOC_FOR_COCO | {voc: coco for coco, voc in _VOC_FOR_COCO.items()}
