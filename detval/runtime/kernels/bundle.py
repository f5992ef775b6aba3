"""The machine code that a wheel carries. `python -m detval.runtime.kernels.bundle` writes it into the package."""

import importlib
from pathlib import Path

from detval.runtime.kernels import store
from detval.runtime.kernels.definitions import Definition, imported_kernels
from detval.runtime.kernels.store import Key
from detval.runtime.kernels.supply import code_of
from detval.runtime.kernels.targets import SHIPPED

_ROOT = Path(__file__).parents[3]


def all_kernels() -> list[Definition]:
    """Only modules that have kernels are imported, since the others may need extras."""
    for path in sorted((_ROOT / "detval").rglob("*.py")):
        if b"@kernel" in path.read_bytes().splitlines():
            importlib.import_module(".".join(path.relative_to(_ROOT).with_suffix("").parts))
    return [kernel for kernel in imported_kernels() if kernel.name.startswith("detval.")]


def bundled_files() -> dict[str, bytes]:
    """Every kernel for every instruction set of this platform, by its path in a wheel."""
    folder = Path(store.BUNDLE_FOLDER).relative_to(_ROOT).as_posix()
    keys = sorted(Key.of(kernel, target) for kernel in all_kernels() for target in SHIPPED)
    return {f"{folder}/{key.file_name}": store.packed(key, code) for key, code in zip(keys, code_of(keys), strict=True)}


def write_bundle() -> None:
    files = bundled_files()
    folder = Path(store.BUNDLE_FOLDER)
    folder.mkdir(exist_ok=True)
    for earlier in folder.iterdir():
        earlier.unlink()
    for name, content in files.items():
        (_ROOT / name).write_bytes(content)


if __name__ == "__main__":
    write_bundle()
