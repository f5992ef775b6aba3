"""From a kernel to object files. numba writes LLVM's code once, and LLVM optimises it for each target."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import lower_builtin, register_jitable, type_callable

from detval.runtime.kernels import instructions
from detval.runtime.kernels.definitions import DEFINITIONS, Definition, Role
from detval.runtime.kernels.entry import entry_function, numba_type
from detval.runtime.kernels.loader import ENTRY_NAME
from detval.runtime.kernels.signature import Signature
from detval.runtime.kernels.targets import ARCHITECTURE, Target

# A callee inherits fastmath and error_model from its caller unless it sets them. `_nrt` is the documented option
# that leaves out numba's runtime, and with it allocation.
_OPTIONS = {"no_rewrites": True, "fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_RUNTIME_PREFIXES = ("numba", "_numba", "NRT")


def compile_kernel(kernel: Definition, targets: Sequence[Target]) -> list[bytes]:
    for function in DEFINITIONS:
        _register(function)
    signature = Signature.of(kernel.function)
    parameters = map(numba_type, signature.parameters.kinds.values())
    numba_signature = numba_type(signature.result)(*parameters)
    dispatcher = numba.njit(numba_signature, no_cpython_wrapper=True, **_OPTIONS)(kernel.function)
    entry = entry_function(dispatcher.get_compile_result(numba_signature), signature, _OPTIONS)
    return [_object_file(entry.inspect_llvm(), entry.native_name, target) for target in targets]


@functools.cache
def _register(function: Callable[..., Any]) -> None:
    """Tell numba what a call of this function means."""
    role = DEFINITIONS[function].role
    if role in (Role.STEP, Role.ROUTINE):
        register_jitable(forceinline=role is Role.STEP, **_OPTIONS)(function)
    elif role is Role.INSTRUCTION:
        _register_code(function, getattr(instructions, function.__name__))
    elif role is Role.EXTERNAL:
        _register_code(function, functools.partial(instructions.call_external, function))


def _register_code(function: Callable[..., Any], write: Callable[..., Any]) -> None:
    signature = Signature.of(function)
    parameters = list(map(numba_type, signature.parameters.kinds.values()))

    def typer(*arguments: Any) -> Any:
        return numba_type(signature.result)(*parameters)

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = write(instructions.Writer(context, builder), *arguments)
        return context.get_dummy_value() if result is None else result

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *parameters)(lower)


def _object_file(assembly: str, entry_name: str, target: Target) -> bytes:
    module = llvm.parse_assembly(assembly)
    flag = f"@{instructions.MULTIPLY_ADD_FLAG} = constant i8 {int(target.has_multiply_add)}"
    module.link_in(llvm.parse_assembly(flag))
    for value in (*module.functions, *module.global_variables):
        if value.name.startswith("numba.dynamic.globals"):
            raise NotImplementedError("the kernel refers to this process's memory, as for a constant above 1 MB")
        if value.name == entry_name:
            value.name = ENTRY_NAME
        elif not value.is_declaration:
            value.linkage = "internal"  # What the entry does not reach can then go.
    level = 1 if target.checks_bounds else 3
    # As in numba's own code, every reference is then a whole address, which is what the loaders expect.
    relocation = "static" if ARCHITECTURE == "x86_64" else "default"
    system = llvm.Target.from_triple(llvm.get_process_triple())
    machine = system.create_target_machine(target.cpu, opt=level, reloc=relocation, jit=True)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=level))
    passes.getModulePassManager().run(module, passes)
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and value.name.startswith(_RUNTIME_PREFIXES):
            raise NotImplementedError(f"the kernel needs {value.name}, which only numba's runtime has")
    return machine.emit_object(module)
