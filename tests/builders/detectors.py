"""Small torchvision detectors, and a data set that one learns in seconds. This needs torch."""

import argparse
import json

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torchvision import ops
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

SIDE = 64
CLASSES = {3: "disc", 7: "square"}  # The model's labels are 1 and 2.
IMAGES = 12


def small_rcnn(num_classes, kind="faster", norm=nn.BatchNorm2d, num_keypoints=3, min_size=SIDE):
    """torchvision's R-CNNs on a backbone of three layers."""
    backbone = nn.Sequential(
        *(ops.Conv2dNormActivation(a, b, stride=2, norm_layer=norm) for a, b in ((3, 16), (16, 32), (32, 32)))
    )
    backbone.out_channels = 32
    options = {
        "min_size": min_size,
        "rpn_anchor_generator": detection.anchor_utils.AnchorGenerator(((16, 26),), ((1.0,),)),
        "rpn_post_nms_top_n_train": 32,
        "rpn_post_nms_top_n_test": 16,
        "box_batch_size_per_image": 24,
        "box_roi_pool": ops.MultiScaleRoIAlign(["0"], 4, 1),
        "box_head": detection.faster_rcnn.TwoMLPHead(32 * 4 * 4, 64),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(64, num_classes),
    }
    pool = ops.MultiScaleRoIAlign(["0"], 4, 1)
    if kind == "mask":
        predictor = detection.mask_rcnn.MaskRCNNPredictor(32, 8, num_classes)
        return detection.MaskRCNN(
            backbone, mask_roi_pool=pool, mask_head=nn.ReLU(), mask_predictor=predictor, **options
        )
    if kind == "keypoint":
        options["keypoint_predictor"] = detection.keypoint_rcnn.KeypointRCNNPredictor(32, num_keypoints)
        return detection.KeypointRCNN(backbone, keypoint_roi_pool=pool, keypoint_head=nn.ReLU(), **options)
    return detection.FasterRCNN(backbone, **options)


def drawing(rng):
    """A reddish disc or bluish square in each half of a noisy image, with their corners and labels."""
    image = Image.fromarray(rng.integers(0, 60, (SIDE, SIDE, 3), dtype=np.uint8))
    pen, boxes, labels = ImageDraw.Draw(image), [], rng.integers(1, 3, 2).tolist()
    for half, label in enumerate(labels):
        size = int(rng.integers(14, 28))
        x, y = half * 32 + int(rng.integers(32 - size)), int(rng.integers(SIDE - size))
        colour = rng.integers(60, 140, 3) + ([115, 0, 0] if label == 1 else [0, 0, 115])
        (pen.ellipse if label == 1 else pen.rectangle)([x, y, x + size - 1, y + size - 1], tuple(colour.tolist()))
        boxes.append([x, y, x + size, y + size])
    return image, boxes, labels


def make_lab(folder):
    """Held-out images, their truth.json, and checkpoints from before and after training."""
    rng = np.random.default_rng(0)
    (folder / "images").mkdir()
    truth = {"images": [], "annotations": [], "categories": [{"id": k, "name": name} for k, name in CLASSES.items()]}
    for number in range(IMAGES):
        image, boxes, labels = drawing(rng)
        image.save(folder / f"images/shape_{number}.png")
        truth["images"].append({"id": number + 1, "file_name": f"shape_{number}.png", "width": SIDE, "height": SIDE})
        for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
            record = {"id": len(truth["annotations"]) + 1, "image_id": number + 1, "iscrowd": 0}
            record |= {"category_id": list(CLASSES)[label - 1], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            truth["annotations"].append(record | {"area": (x2 - x1) * (y2 - y1)})
    (folder / "truth.json").write_text(json.dumps(truth))

    torch.manual_seed(0)
    model, steps = small_rcnn(3), 200
    torch.save(model.state_dict(), folder / "epoch_0.pth")
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(steps):
        batch = [drawing(rng) for _ in range(4)]
        targets = [{"boxes": torch.tensor(b).float(), "labels": torch.tensor(labels)} for _, b, labels in batch]
        optimiser.zero_grad()
        sum(model([to_tensor(image) for image, _, _ in batch], targets).values()).backward()
        optimiser.step()
        schedule.step()
    # As torchvision's reference script saves it.
    arguments = argparse.Namespace(lr=5e-3, output_dir=folder)
    state = {"model": model.state_dict(), "optimizer": optimiser.state_dict(), "args": arguments, "epoch": 1}
    torch.save(state, folder / "epoch_1.pth")
    return folder


def own_output(model, lab):
    """What the model in memory gives for the lab's first image."""
    with torch.no_grad():
        return model.eval()([to_tensor(Image.open(lab / "images/shape_0.png"))])[0]


def assert_same_detections(records, output):
    """To the bit, and there are some."""
    assert len(records) > 0
    assert [[x, y, x + w, y + h] for x, y, w, h in (record["bbox"] for record in records)] == output["boxes"].tolist()
    assert [record["score"] for record in records] == output["scores"].tolist()
    assert [record["category_id"] for record in records] == [list(CLASSES)[i - 1] for i in output["labels"]]


class Framer(nn.Linear):
    """A custom model whose one box is the image's bright pixels."""

    def __init__(self, score=1.0):
        super().__init__(1, 1)
        self.score = score

    def forward(self, images):
        rows, columns = torch.nonzero(images[0][0] >= images[0][0].max() / 2, as_tuple=True)
        boxes = torch.tensor([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], dtype=torch.bfloat16)
        return [{"boxes": boxes, "scores": torch.tensor([self.score]), "labels": torch.tensor([1])}]
