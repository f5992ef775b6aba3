"""Random scenes in the twins' form, and the same data in each format."""

import numpy as np

LABELS = ("bird", "cat", "dog", "eel")  # The last has detections and no objects.
IMAGES = tuple(f"scene{number:02}" for number in range(12))
SIDE = 128  # A power of two, so that fractions of it are exact.


def plain_scene(seed, pixel=0):
    """Corners lie on a grid on which IoUs tie and land on thresholds, once `pixel` is added to each size."""
    rng = np.random.default_rng(seed)

    def drawn(image):
        corner = rng.integers(1, 6, 2) * 8.0
        shape = [*corner.tolist(), *(corner + rng.choice([8, 16, 32, 48], 2) - pixel).tolist()]
        return {"image": image, "label": LABELS[rng.integers(3)], "shape": shape}

    objects, detections = [], []
    for position, image in enumerate(IMAGES):
        own = [drawn(image) for _ in range(60 if position == 1 else rng.integers(2, 9) * (position % 5 != 2))]
        # A detection halfway between an object and its neighbour ties for both.
        own += [near | {"shape": np.add(near["shape"], [8, 0, 8, 0]).tolist()} for near in own[:2]] + own[:1]
        objects += [record | {"difficult": rng.random() < 0.2, "group": rng.random() < 0.2} for record in own]
        for _ in range(3 * len(own) + 4 if position != 3 else 0):
            near = own[rng.integers(len(own))] if own and rng.random() < 0.8 else drawn(image)
            nudge = [[0, 0, 0, 0], [4, 0, 4, 0], [0, 0, 8, 0], [0, 0, 0, 16], rng.integers(-3, 4, 4)][rng.integers(5)]
            label = near["label"] if rng.random() < 0.9 else LABELS[rng.integers(4)]
            score = round(rng.uniform(0.01, 1), int(rng.choice([1, 4])))
            shape = np.add(near["shape"], nudge).tolist()
            detections.append({"image": image, "label": label, "shape": shape, "score": score})
    return objects, [detections[i] for i in rng.permutation(len(detections))]


def as_coco(objects, detections, marks=lambda drawn: {}):
    """`marks` gives an object's further fields."""

    def record(plain):
        shape = plain["shape"]
        ids = {"image_id": IMAGES.index(plain["image"]) + 1, "category_id": LABELS.index(plain["label"]) + 1}
        if len(shape) == 4:
            return ids | {"bbox": [shape[0], shape[1], shape[2] - shape[0], shape[3] - shape[1]]}
        return ids | {"obb": shape}

    document = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{name}.jpg", "width": SIDE, "height": SIDE} for i, name in enumerate(IMAGES, 1)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(LABELS, 1)],
        "annotations": [record(drawn) | {"id": i} | marks(drawn) for i, drawn in enumerate(objects, 1)],
    }
    return document, [record(found) | {"score": found["score"]} for found in detections]


def write_lines(path, lines, separator=" "):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(separator.join(map(str, line)) + "\n" for line in lines))
    return path


def write_results(folder, prefix, detections):
    """A file for each class, as the VOC and DOTA devkits read them."""
    for label in LABELS:
        lines = [(d["image"], d["score"], *d["shape"]) for d in detections if d["label"] == label]
        write_lines(folder / f"{prefix}{label}.txt", lines)
    return folder


def as_voc(objects, detections, folder):
    template = (
        "<object><name>{label}</name><difficult>{difficult:d}</difficult><bndbox><xmin>{shape[0]}</xmin>"
        "<ymin>{shape[1]}</ymin><xmax>{shape[2]}</xmax><ymax>{shape[3]}</ymax></bndbox></object>"
    )
    for image in IMAGES:
        elements = [template.format(**drawn) for drawn in objects if drawn["image"] == image]
        write_lines(folder / "Annotations" / f"{image}.xml", [["<annotation>", *elements, "</annotation>"]])
    return folder / "Annotations", write_results(folder / "results", "comp4_det_test_", detections)


def as_dota(objects, detections, folder):
    for image in IMAGES:
        lines = [(*o["shape"], o["label"], 2 * o["difficult"]) for o in objects if o["image"] == image]
        write_lines(folder / "labelTxt" / f"{image}.txt", [["imagesource:GoogleEarth"], ["gsd:0.1"], *lines])
    return folder / "labelTxt", write_results(folder / "results", "Task1_", detections)


def as_open_images(objects, detections, folder):
    def write(name, records, column, value):
        header = ("ImageID", "LabelName", "XMin", "XMax", "YMin", "YMax", column)
        lines = [(r["image"], r["label"], *(r["shape"][i] / SIDE for i in (0, 2, 1, 3)), value(r)) for r in records]
        return write_lines(folder / name, [header, *lines], ",")

    return (
        write("boxes.csv", objects, "IsGroupOf", lambda drawn: int(drawn["group"])),
        write("predictions.csv", detections, "Score", lambda found: found["score"]),
    )
