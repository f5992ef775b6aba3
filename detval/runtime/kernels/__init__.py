"""How a kernel becomes machine code, and how that is kept and loaded. Only `compiler` and its parts import numba."""
