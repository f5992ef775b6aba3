"""Compiles whatever kernels the installed detval lacks for this machine: `python -m detval.challenge.warm_up`."""

from detval.runtime.kernels.bundle import bundled_files


def warm_up() -> None:
    bundled_files()


if __name__ == "__main__":
    warm_up()
