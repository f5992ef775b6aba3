"""What each IoU type needs. This table imports nothing, so that any layer may read it."""

from typing import NamedTuple


class IouType(NamedTuple):
    builder: str  # The module and function in this package that give its `Geometry`.
    submitted: str  # What a COCO record must hold for it, in words.
    most_pairs: int  # That may match in one image. The dearer a pair, the fewer.
    forms: tuple[str, ...] = ()  # The fields of `Shapes` that it scores in place of the boxes, the preferred first.
    measure: str = "IoU"
    needs_form: bool = False  # A box cannot stand in for a missing form, and fractions must become pixels.
    is_eroded: bool = False  # It reads `Protocol.dilation_ratio`.
    libraries: tuple[str, ...] = ()  # Those that it imports besides NumPy.

    @property
    def is_box(self) -> bool:
        return not self.forms

    @property
    def is_turned(self) -> bool:
        """Whether a box's angle counts."""
        return "quads" in self.forms

    @property
    def is_raster(self) -> bool:
        """Whether shapes are drawn as pixels, which takes their images' sizes."""
        return self.forms == ("masks",)

    @property
    def has_keypoints(self) -> bool:
        return "keypoints" in self.forms


_MASK = "`segmentation`: COCO run lengths of the image's size, or polygons"

IOU_TYPES = {
    "bbox": IouType("boxes:box_geometry", "`bbox`: x, y, width and height", 10_000_000),
    "segm": IouType("masks:mask_geometry", _MASK, 1_000_000, ("masks",), needs_form=True),
    "boundary": IouType("boundary:boundary_geometry", _MASK, 200_000, ("masks",), needs_form=True, is_eroded=True),
    "keypoints": IouType(
        "keypoints:keypoint_geometry",
        "`keypoints`: x, y and a third number for each point",
        5_000_000,
        ("keypoints",),
        measure="OKS",
        needs_form=True,
    ),
    "obb": IouType("oriented:oriented_geometry", "`obb`: x and y of four corners", 5_000_000, ("quads", "masks")),
    "polygon": IouType(
        "polygons:polygon_geometry", "`segmentation`: polygons", 200_000, ("masks", "quads"), libraries=("shapely",)
    ),
}
