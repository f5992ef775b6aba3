"""Kernels for Ultralytics' map of an image's objects: a coarse grid in which each cell belongs to one object."""

from detval.geometry.painting import Brush, Patch, paint
from detval.runtime.arrays import Bytes2D, Floats, Indices, Indices2D, Longs
from detval.runtime.jit import kernel, step, unsigned

CELL = 4  # pixels


@kernel
def claim_cells(brush: Brush, owner: Indices, bitmap: Bytes2D, owners: Indices2D, smallest: Indices2D) -> None:
    """Each mask takes the cells that it covers, unless a smaller one has them. `bitmap` is blank, and stays so."""
    for row in range(len(owner)):
        patch = paint(brush, row, bitmap)
        left, top, right, bottom = patch[0] // CELL, patch[1] // CELL, -(-patch[2] // CELL), -(-patch[3] // CELL)
        area = 0
        for x in range(left, right):
            for y in range(top, bottom):
                area += _is_covered(bitmap, x, y)
        for x in range(left, right):
            for y in range(top, bottom):
                if area <= smallest[x, y] and _is_covered(bitmap, x, y):
                    owners[x, y], smallest[x, y] = owner[row], area
        for x in range(patch[0], patch[2]):
            for y in range(patch[1], patch[3]):
                bitmap[unsigned(x), unsigned(y)] = 0


@step
def _is_covered(bitmap: Bytes2D, x: int, y: int) -> bool:
    """OpenCV's shrinking reads the four pixels in the middle of each cell, and rounds a half up."""
    x, y = CELL * x + 1, CELL * y + 1
    return bool(bitmap[x, y] + bitmap[x + 1, y] + bitmap[x, y + 1] + bitmap[x + 1, y + 1] >= 2)


@kernel
def enlarge(owners: Indices2D, pixels: Indices2D, areas: Longs) -> None:
    """As if each object were interpolated linearly and cut at a half. `areas` gains each owner's pixels.

    A cell outweighs its neighbours in all its pixels but the four corners.
    """
    for x in range(owners.shape[0]):
        for column in range(CELL * x, CELL * x + CELL):
            for line in range(pixels.shape[1]):
                pixels[unsigned(column), unsigned(line)] = owners[unsigned(x), unsigned(line // CELL)]
        for y in range(owners.shape[1]):
            areas[owners[x, y]] += CELL * CELL - 4
            for right in range(2):
                for down in range(2):
                    owner = _corner_owner(owners, x, y, 2 * right - 1, 2 * down - 1)
                    pixels[CELL * x + (CELL - 1) * right, CELL * y + (CELL - 1) * down] = owner
                    areas[owner] += 1


@step
def _corner_owner(owners: Indices2D, x: int, y: int, dx: int, dy: int) -> int:
    """A cell keeps its corner if one of the three others there is its like. Three alike take it."""
    next_x, next_y = min(max(x + dx, 0), owners.shape[0] - 1), min(max(y + dy, 0), owners.shape[1] - 1)
    own, beside, above, diagonal = owners[x, y], owners[next_x, y], owners[x, next_y], owners[next_x, next_y]
    if (beside == own) | (above == own) | (diagonal == own):
        return int(own)
    return int(beside) if beside == above == diagonal else 0


@kernel
def count_owners(
    brush: Brush,
    rows: Indices,
    owner: Indices,
    owners: Indices2D,
    bitmap: Bytes2D,
    counts: Longs,
    shared: Floats,
    area: Floats,
) -> None:
    """For each pair, the pixels of the mask rows[i] where `owners` holds owner[i], and all its pixels.

    The pairs of a mask are adjacent. `bitmap` is blank, and `counts` has room for every owner.
    """
    total = 0
    for pair in range(len(rows)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            for i in range(len(counts)):
                counts[i] = 0
            total = _count_and_erase(bitmap, paint(brush, rows[pair], bitmap), owners, counts)
        shared[pair], area[pair] = counts[owner[pair]], total


@step
def _count_and_erase(bitmap: Bytes2D, patch: Patch, owners: Indices2D, counts: Longs) -> int:
    total = 0
    for x in range(patch[0], patch[2]):
        for y in range(patch[1], patch[3]):
            if bitmap[unsigned(x), unsigned(y)]:
                counts[unsigned(owners[unsigned(x), unsigned(y)])] += 1
                bitmap[unsigned(x), unsigned(y)] = 0
                total += 1
    return total
