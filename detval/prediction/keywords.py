"""A model's keywords, as a command gives them."""

import ast
from collections.abc import Mapping
from typing import Any

from detval.errors import InputError, quote
from detval.options import Keywords
from detval.runtime.interface import option_name


def as_keywords(given: Keywords | None) -> dict[str, Any]:
    """In KEY=VALUE, the value is a Python literal, or else text."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    keywords = {}
    for pair in given if isinstance(given, list | tuple) else [given]:
        key, equals, text = map(str.strip, str(pair).partition("="))
        if not equals or not key.isidentifier():
            expected = "KEY=VALUE, such as min_size=600"
            raise InputError(f"{option_name('model_options')}: found {quote(pair)}, expected {expected}")
        try:
            keywords[key] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError, TypeError):
            keywords[key] = text
    return keywords
