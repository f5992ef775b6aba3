"""setuptools' build backend, with numba added for a wheel alone. Source archives and editable installs need none."""

from setuptools.build_meta import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    return ["numba>=0.62", "numpy>=1.26", "typing-extensions>=4.6; python_version < '3.11'"]
