"""An entry for each image, as torchvision, Hugging Face, detectron2, Ultralytics and supervision give it."""

from detval.formats.per_image.reader import probe, read

__all__ = ["probe", "read"]
