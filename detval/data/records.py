"""What every reader returns: a file's rows as columns, neither validated nor joined to anything."""

from dataclasses import dataclass, field, replace

from detval.data.catalog import Classes, Images, Limbs, Naming, PoseFormat
from detval.data.masks import Masks
from detval.io.keys import Key, Keys
from detval.io.origin import Origin
from detval.io.readings import Choices
from detval.runtime.arrays import Floats, Indices
from detval.runtime.ragged import Ragged

ONLY_CLASS = "object"  # What the class is called where there is just one, or all are pooled.


@dataclass(eq=False)
class Records:
    """One row an object or detection. An absent number is NaN, and an absent column None."""

    origin: Origin
    image: Keys
    label: Keys
    image_naming: Naming = "name"
    class_naming: Naming = "name"
    boxes: Floats | None = None
    box_format: str = "xyxy"
    oriented: Ragged | None = None  # Eight numbers for corners, or five for centre, size and angle.
    angle_format: str | None = None  # If the format fixes it.
    masks: Masks | None = None
    keypoints: Ragged | None = None
    # By COCO's names: score, area, iscrowd, difficult, ignore, num_keypoints. Also repeated: see Flag.
    numbers: dict[str, Floats] = field(default_factory=dict)
    file_name: Keys | None = None  # Of each row's image, where rows state it besides an id.
    images: Images | None = None  # Those that the source lists, with objects or without.
    lists_images: bool = True  # False: `images` may lack some without objects, though they have ids.
    classes: Classes | None = None
    lists_classes: bool = True  # False: `classes` may be incomplete.
    is_classless: bool = False  # The source has no classes, so every row is of the ONLY_CLASS.
    has_root_class: bool = False  # Category 0 stands for the whole data set, and detectors do not count it.
    assumes_classes: bool = False  # `classes` is not the source's own list, but the order that its writers use.
    only_for: str | None = None  # See Shapes.
    protocol: str = "coco"  # The one that this format's users expect.
    iou_type: str | None = None  # The one that the source says it is meant for.
    checked: list[tuple[Key, Key, bool]] = field(default_factory=list)  # Image, class, partial: see CheckedCells.
    about: dict[str, object] = field(default_factory=dict)  # COCO's info and licenses, which credit the data.
    skeletons: dict[Key, Limbs] = field(default_factory=dict)  # By class id.
    first_pixel: int = 0  # The number that the format gives to an image's first pixel.
    pose_format: PoseFormat | None = None
    corrupt_images: dict[Key, str] = field(default_factory=dict)  # See GroundTruth.
    other_splits: tuple[str, ...] = ()  # Those of the source that were not read.
    warnings: list[str] = field(default_factory=list)
    choices: Choices = field(default_factory=lambda: Choices(""))

    def __len__(self) -> int:
        return len(self.image)

    @property
    def has_all_images(self) -> bool:
        """Whether the source lists its images by id, so that no other list can add to them."""
        return self.images is not None and len(self.images) > 0 and self.lists_images and self.image_naming != "name"

    @property
    def image_field(self) -> str:
        """What a message calls the column of images."""
        return "image_id" if self.image_naming == "id" else "image"

    @property
    def class_field(self) -> str:
        return "category_id" if self.class_naming == "id" else "class"

    def take(self, rows: Indices) -> "Records":
        """Some rows, given in rising order."""
        return replace(
            self,
            origin=self.origin.take(rows),
            image=self.image.take(rows),
            label=self.label.take(rows),
            boxes=None if self.boxes is None else self.boxes[rows],
            oriented=None if self.oriented is None else self.oriented.take(rows),
            masks=None if self.masks is None else self.masks.take(rows),
            keypoints=None if self.keypoints is None else self.keypoints.take(rows),
            numbers={name: column[rows] for name, column in self.numbers.items()},
            file_name=None if self.file_name is None else self.file_name.take(rows),
        )
