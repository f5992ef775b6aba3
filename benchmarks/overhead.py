"""What detval adds to a model's own time: `python -m benchmarks.overhead`. It needs the torch and plot extras.

The model is Faster R-CNN with random weights and no score threshold, so that each image has its 100 detections to
write. The images are the sample's, as JPEGs of COCO's usual size. Its own time is a plain loop over decoded images.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image

import detval

SAMPLE = Path(__file__).parents[1] / "datasets" / "sample"
SCALE = 1.6
SETTINGS = {"box_score_thresh": 0.0, "rpn_score_thresh": 0.0}


def write_data_set(folder, count):
    """Returns the ground truth's path, and the decoded images."""
    sample, rng = json.loads((SAMPLE / "coco/instances.json").read_text()), np.random.default_rng(0)
    (folder / "images").mkdir()
    images, annotations, decoded = [], [], []
    for number in range(count):
        source = sample["images"][number % len(sample["images"])]
        size = round(source["width"] * SCALE), round(source["height"] * SCALE)
        pixels = np.array(Image.open(SAMPLE / "images" / source["file_name"]).convert("RGB").resize(size))
        grainy = np.clip(pixels + rng.normal(0, 8, pixels.shape), 0, 255)  # It decodes as slowly as a photograph.
        Image.fromarray(grainy.astype(np.uint8)).save(path := folder / f"images/{number}.jpg", quality=92)
        decoded.append(torchvision.transforms.functional.to_tensor(Image.open(path)))
        images.append({"id": number, "file_name": path.name, "width": size[0], "height": size[1]})
        for own in sample["annotations"]:
            if own["image_id"] == source["id"]:
                box = [value * SCALE for value in own["bbox"]]
                record = {"image_id": number, "category_id": own["category_id"], "bbox": box, "area": box[2] * box[3]}
                annotations.append(record | {"id": len(annotations) + 1, "iscrowd": 0})
    path = folder / "truth.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": sample["categories"]}))
    return path, decoded


def own_seconds(model, images, device):
    start = time.perf_counter()
    with torch.inference_mode():
        for image in images:
            model([image.to(device)])[0]["scores"].cpu()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--architecture", default="fasterrcnn_mobilenet_v3_large_320_fpn")
    parser.add_argument("--images", type=int, default=500)
    parser.add_argument("--checkpoints", type=int, default=2)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, own = Path(name), 0.0
        truth, images = write_data_set(folder, arguments.images)
        (folder / "run").mkdir()
        for epoch in range(arguments.checkpoints):
            torch.manual_seed(epoch)
            options = {"weights": None, "weights_backbone": None, "num_classes": 7, **SETTINGS}
            model = torchvision.models.get_model(arguments.architecture, **options).eval()
            stored = argparse.Namespace(model=arguments.architecture, **SETTINGS)
            torch.save({"model": model.state_dict(), "args": stored, "epoch": epoch}, folder / f"run/model_{epoch}.pth")
            own_seconds(model.to(arguments.device), images[:2], arguments.device)
            own += own_seconds(model, images, arguments.device)
        detval.evaluate(truth, [])  # Kernels are compiled once for an installation.

        print(f"{arguments.architecture} on {arguments.device}: {arguments.checkpoints} x {len(images)} images\n")
        print("| call | seconds | of the plain loop's | of the model's within the call |\n| --- | --- | --- | --- |")
        print(f"| a plain loop | {own:.1f} | 100% | |")
        calls = {"predict": detval.predict, "benchmark": detval.benchmark, "benchmark again": detval.benchmark}
        for label, function in calls.items():
            start = time.perf_counter()
            done = function(
                truth, folder / "run", folder / function.__name__, images=folder / "images", device=arguments.device
            )
            seconds, within = time.perf_counter() - start, sum(run.seconds.sum() for run in done.runs.values())
            print(f"| {label} | {seconds:.1f} | {seconds / own:.1%} | {seconds / within:.1%} |")


if __name__ == "__main__":
    main()
