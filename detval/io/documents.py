"""JSON, XML and YAML through their libraries, with errors that name the file."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from detval.errors import InputError, quote
from detval.io.files import File, InMemory
from detval.runtime.memory import collector_paused

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_YAML_BYTES = 16 << 20
_DECLARED_ENCODING = re.compile(rb"""<\?xml [^>]{0,40}encoding=["']((?i:gb|big5|euc|shift|cp9|ks)[\w-]{0,12})["']""")


def _too_deep(file: File) -> InputError:
    return InputError(f"{file.name}: found values nested past the limit of several hundred levels")


def load_json(file: File) -> Any:
    if isinstance(file, InMemory):
        return file.value
    try:
        with collector_paused():
            return json.loads(file.read())
    except InputError:
        raise
    except RecursionError:
        raise _too_deep(file) from None
    except ValueError as error:
        raise InputError(f"{file.name}: not valid JSON: {error}") from error


def load_xml(file: File) -> "Element":
    from xml.etree import ElementTree

    content = file.read()
    if b"<!ENTITY" in content.replace(b"\0", b""):  # Without its zero bytes, UTF-16 markup is ASCII too.
        raise InputError(f"{file.name}: found an XML entity declaration; entities are not expanded")
    content = content.lstrip()
    try:  # The parser knows no encoding of several bytes but Unicode's.
        declared = _DECLARED_ENCODING.match(content)
        return ElementTree.fromstring(content.decode(declared[1].decode()) if declared else content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        file.text()  # It says so if the cause is text that is not UTF-8.
        raise InputError(f"{file.name}: not valid XML: {error}") from error


def load_yaml(file: File) -> Any:
    """Every scalar is text, so that a class named 'no' or '007' keeps its name."""
    import yaml

    if file.size > MAX_YAML_BYTES:
        raise InputError(f"{file.name}: found {file.size:,} bytes of YAML, the limit is {MAX_YAML_BYTES:,}")
    try:
        return yaml.load(file.read(), yaml.BaseLoader)
    except RecursionError:
        raise _too_deep(file) from None
    except yaml.YAMLError as error:
        raise InputError(f"{file.name}: not valid YAML: {' '.join(str(error).split())}") from error


@contextlib.contextmanager
def expecting(where: str, layout: str) -> Iterator[None]:
    """Report a document whose structure is not the `layout` that the enclosed code reads."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{where}: {quote(error.args[0])}: found nothing, expected it in {layout}") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{where}: expected {layout}, but: {error}") from error


def plain(value: Any) -> Any:
    """As JSON values: NumPy's types become Python's, and NaN and the infinities become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(document: Any) -> str:
    return json.dumps(plain(document), indent=2, allow_nan=False) + "\n"
