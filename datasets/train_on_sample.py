"""Trains a small Faster R-CNN on the sample in a few minutes, to have checkpoints to try `detval benchmark` on.

They are saved as torchvision's reference script saves them. This needs the torch extra.
"""

import argparse
import json
from pathlib import Path

import torch
from PIL import Image
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

SAMPLE = Path(__file__).parent / "sample"
BATCH = 2


def examples():
    """Each image with its boxes and labels. The labels are the class ids, 1 to 6."""
    truth = json.loads((SAMPLE / "coco/instances.json").read_text())
    for image in truth["images"]:
        objects = [own for own in truth["annotations"] if own["image_id"] == image["id"] and not own["iscrowd"]]
        corners = [[x, y, x + width, y + height] for x, y, width, height in (own["bbox"] for own in objects)]
        labels = torch.tensor([own["category_id"] for own in objects], dtype=torch.long)
        pixels = to_tensor(Image.open(SAMPLE / "images" / image["file_name"]).convert("RGB"))
        yield pixels, {"boxes": torch.tensor(corners, dtype=torch.float).reshape(-1, 4), "labels": labels}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--min-size", type=int, default=128)
    parser.add_argument("--rpn-post-nms-top-n-test", type=int, default=40)
    args = parser.parse_args()

    torch.manual_seed(0)
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    settings = {"min_size": args.min_size, "rpn_post_nms_top_n_test": args.rpn_post_nms_top_n_test}
    model = detection.FasterRCNN(backbone, 7, box_batch_size_per_image=32, rpn_post_nms_top_n_train=100, **settings)
    average = torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)
    ema = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=average, use_buffers=True)
    loader = torch.utils.data.DataLoader(list(examples()), BATCH, shuffle=True, collate_fn=list)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-4, total_steps=args.epochs * len(loader))

    args.output_dir.mkdir(parents=True, exist_ok=True)
    for epoch in range(args.epochs):
        for batch in loader:
            optimiser.zero_grad()
            sum(model([pixels for pixels, _ in batch], [target for _, target in batch]).values()).backward()
            optimiser.step()
            schedule.step()
            ema.update_parameters(model)
        checkpoint = {"model": model.state_dict(), "args": args, "epoch": epoch}
        if epoch == args.epochs - 1:
            checkpoint["model_ema"] = ema.state_dict()
        for name in (f"model_{epoch}.pth", "checkpoint.pth"):
            torch.save(checkpoint, args.output_dir / name)


if __name__ == "__main__":
    main()
