"""Puts the kernels' machine code into a wheel. Everything else is in pyproject.toml."""

import compileall
import subprocess
import sys

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            # The kernels compile on first use, as the source changes. pip writes bytecode only for other installs,
            # and where Python may not write it either, each run would take twice as long.
            compileall.compile_dir("detval", quiet=2)
        elif subprocess.call([sys.executable, "-B", "-m", "detval.runtime.kernels.bundle"], cwd=self.build_lib):
            self.warn("the kernels could not be compiled now, so they will compile on first use")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The kernels use only CPython's stable ABI."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(distclass=PlatformDistribution, cmdclass={"build_py": BuildWithKernels, "bdist_wheel": WheelForAnyPython})
