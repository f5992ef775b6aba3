"""A wheel of the detval that is running, built from its files and metadata with no build tool and no network."""

import base64
import hashlib
import io
import re
import sys
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from detval.errors import InputError
from detval.runtime.kernels.bundle import bundled_files
from detval.runtime.kernels.targets import ARCHITECTURE
from detval.version import __version__

WHEEL_NAME = f"detval-{__version__}-py3-none-any.whl"
# The wheel has kernels for the platform on which it is built. Hosted scoring machines run Linux on x86-64.
KERNELS_FIT_HOSTS = sys.platform == "linux" and ARCHITECTURE == "x86_64"
_INFO = f"detval-{__version__}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: detval\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def zipped(files: Mapping[str, bytes | str]) -> bytes:
    """The same files always give the same bytes."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def build_wheel() -> bytes:
    """It installs anywhere, since a scoring machine may differ from this one. Its kernels are used where they fit."""
    package = Path(__file__).parents[1]
    paths = (path for pattern in ("*.py", "py.typed", "templates/*") for path in package.rglob(pattern))
    files = {f"detval/{p.relative_to(package).as_posix()}": p.read_bytes() for p in sorted(paths) if p.is_file()}
    files |= bundled_files()
    files |= {f"{_INFO}/{name}": text.encode() for name, text in _metadata().items()}
    record = "".join(f"{name},sha256={_hash(content)},{len(content)}\n" for name, content in files.items())
    return zipped({**files, f"{_INFO}/RECORD": f"{record}{_INFO}/RECORD,,\n"})


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _metadata() -> dict[str, str]:
    # A source folder on the path may hold an egg-info as well, which is less complete than what was installed.
    found = sorted(metadata.distributions(name="detval"), key=lambda own: own.read_text("METADATA") is None)
    if not found:
        raise InputError("found no metadata from which to build detval's wheel; install detval with pip first")
    installed = found[0]
    text = installed.read_text("METADATA") or installed.read_text("PKG-INFO") or ""
    files = {
        # An editable install keeps the version that its source had at the time.
        "METADATA": re.sub(r"(?m)^Version: .*", f"Version: {__version__}", text, count=1),
        "WHEEL": _WHEEL,
        "entry_points.txt": installed.read_text("entry_points.txt"),
        "licenses/LICENSE": installed.read_text("licenses/LICENSE"),
    }
    return {name: content for name, content in files.items() if content}
