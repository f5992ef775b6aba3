"""One small scene in every format, and a plain view of what was loaded."""

import io
import json
import zipfile

import numpy as np
from PIL import Image

from detval.data.boxes import as_corners

WIDTH, HEIGHT = 200, 100
IMAGES = ["a 1", "café", "empty"]
CLASSES = ["traffic light", "cat", "piñata"]  # Not in alphabetical order.
OBJECTS = [
    ("a 1", "cat", (10.0, 20.0, 60.0, 70.0)),
    ("a 1", "traffic light", (120.5, 10.0, 180.0, 40.0)),
    ("café", "piñata", (100.0, 50.0, 150.0, 90.0)),
    ("café", "cat", (20.0, 5.0, 50.0, 45.0)),
]
# The cats rank miss, hit, and one is never found. The other two classes are perfect.
DETECTIONS = [
    ("a 1", "cat", (11.0, 21.0, 60.0, 70.0), 0.75),
    ("a 1", "traffic light", (120.5, 10.0, 180.0, 41.0), 0.95),
    ("café", "piñata", (100.0, 50.0, 150.0, 90.0), 0.5),
    ("café", "cat", (150.0, 5.0, 190.0, 25.0), 0.875),
]
MEAN_AP = (0.25 + 1 + 1) / 3


def write(folder, files):
    """Text, bytes or JSON under each relative path."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
    return folder


def as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False)).encode()


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return path


def picture(width=WIDTH, height=HEIGHT, kind="PNG", **options):
    stream = io.BytesIO()
    Image.new("1" if kind == "PNG" else "L", (width, height)).save(stream, kind, **options)
    return stream.getvalue()


def rows(loaded):
    """Image stem, class name, xyxy box and any score, in sorted order."""
    images = loaded.images
    stems = [
        str(name or key).split("/")[-1].split(".")[0] for key, name in zip(images.ids, images.file_names, strict=True)
    ]
    boxes = np.round(as_corners(loaded.shapes.boxes, loaded.shapes.corners), 6).tolist()
    scores = [loaded.score.tolist()] if hasattr(loaded, "score") else []
    names = [loaded.classes.names[label] for label in loaded.label]
    return sorted(zip([stems[image] for image in loaded.image], names, map(tuple, boxes), *scores, strict=True))


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def centred(box):
    return [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]]


def fractions(box):
    return [value / side for value, side in zip(box, (WIDTH, HEIGHT) * 2, strict=True)]


def line(*values, between=" "):
    return between.join(map(str, values)) + "\n"


def in_image(image, scene=OBJECTS):
    return [row[1:] for row in scene if row[0] == image]


def coco(scene=OBJECTS, first_id=1, images=IMAGES, classes=CLASSES):
    return {
        "images": [
            {"id": key, "file_name": f"{image}.jpg", "width": WIDTH, "height": HEIGHT}
            for key, image in enumerate(images, first_id)
        ],
        "categories": [{"id": key, "name": name} for key, name in enumerate(classes, first_id)],
        "annotations": [
            {
                "id": key,
                "image_id": images.index(image) + first_id,
                "category_id": classes.index(name) + first_id,
                "bbox": xywh(box),
                **({"score": score[0]} if score else {}),
            }
            for key, (image, name, box, *score) in enumerate(scene, 1)
        ],
    }


def voc(image):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>\n"
        for name, (x1, y1, x2, y2) in in_image(image)
    )
    return f"<annotation>\n<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>\n{objects}</annotation>\n"


def cvat(image):
    boxes = "".join(
        f'<box label="{name}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>\n'
        for name, (x1, y1, x2, y2) in in_image(image)
    )
    return f'<image name="{image}.jpg" width="{WIDTH}" height="{HEIGHT}">\n{boxes}</image>\n'


def labelme(image):
    shapes = [{"label": name, "points": [box[2:], box[:2]], "shape_type": "rectangle"} for name, box in in_image(image)]
    return {"shapes": shapes, "imagePath": f"{image}.jpg", "imageWidth": WIDTH, "imageHeight": HEIGHT}


def label_studio(image):
    results = []
    for name, box in in_image(image):
        value = dict(zip(("x", "y", "width", "height"), (100 * side for side in fractions(xywh(box))), strict=True))
        results.append(
            {"original_width": WIDTH, "original_height": HEIGHT, "value": value | {"rectanglelabels": [name]}}
        )
    return {"data": {"image": f"/data/upload/3/0a1b2c3d-{image}.jpg"}, "annotations": [{"result": results}]}


def createml(image, scene=OBJECTS):
    annotations = [
        {"label": name, "coordinates": dict(zip(("x", "y", "width", "height"), centred(box), strict=True))}
        | ({"confidence": score[0]} if score else {})
        for name, box, *score in in_image(image, scene)
    ]
    return {"image": f"{image}.jpg", "annotations": annotations}


def yolo(scene=OBJECTS, folder="", classes=CLASSES):
    return {
        f"{folder}{image}.txt": "".join(
            line(classes.index(name), *fractions(centred(box)), *score) for name, box, *score in in_image(image, scene)
        )
        for image in IMAGES[:2]
    }


def table(header, records):
    return "".join([f"{header}\n", *(line(*record, between=",") for record in records)])


def options_for(name):
    """Plain text is the one format here that leaves its boxes' layout open."""
    return {"box_format": "xyxy"} if name == "text" else {}


PICTURES = {f"images/{image}.png": picture() for image in IMAGES}
SIZES = dict.fromkeys(IMAGES, (WIDTH, HEIGHT))
GROUND_TRUTHS = {
    "coco": {"gt.json": coco()},
    "voc": {f"{image}.xml": voc(image) for image in IMAGES},
    "cvat": {"annotations.xml": f"<annotations>\n{''.join(map(cvat, IMAGES))}</annotations>\n"},
    "labelme": {f"{image}.json": labelme(image) for image in IMAGES},
    "labelstudio": {"tasks.json": list(map(label_studio, IMAGES))},
    "createml": {"gt.json": list(map(createml, IMAGES))},
    "yolo": {**yolo(folder="labels/"), **PICTURES, "classes.txt": line(*CLASSES, between="\n")},
    "text": {f"{image}.txt": "".join(line(name, *box) for name, box in in_image(image)) for image in IMAGES},
    "csv": {
        "gt.csv": table(
            "filename,width,height,class,xmin,ymin,xmax,ymax",
            [(f"{image}.jpg", WIDTH, HEIGHT, name, *box) for image, name, box in [*OBJECTS, ("empty", "", [""] * 4)]],
        )
    },
}
RESULTS = coco(DETECTIONS)["annotations"]
NAMED_RESULTS = [{"image_id": i, "category": name, "bbox": xywh(box), "score": s} for i, name, box, s in DETECTIONS]
DETECTION_FILES = {
    "coco": {"dt.json": coco(DETECTIONS, 0, IMAGES[::-1], CLASSES[::-1])},
    "lines": {"dt.jsonl": "".join(line(json.dumps(record)) for record in NAMED_RESULTS)},
    "createml": {"dt.json": [createml(image, DETECTIONS) for image in IMAGES[:2]]},
    "yolo": {**yolo(DETECTIONS, classes=CLASSES[::-1]), "classes.txt": line(*CLASSES[::-1], between="\n")},
    "text": {
        f"{image}.txt": "".join(line(name, score, *box) for name, box, score in in_image(image, DETECTIONS))
        for image in IMAGES[:2]
    },
    "devkit": {
        f"comp4_det_test_{name}.txt": "".join(line(i, score, *box) for i, own, box, score in DETECTIONS if own == name)
        for name in CLASSES
    },
    "csv": {"dt.csv": table("image,class,score,xmin,ymin,xmax,ymax", [(i, n, s, *box) for i, n, box, s in DETECTIONS])},
}
