"""Puts an object file's code into memory, where it can run. No linker and no file on disk is needed."""

import ctypes
import functools
import mmap
import struct
import sys
from typing import NamedTuple

from detval.runtime.kernels.targets import ARCHITECTURE

ENTRY_NAME = "detval_entry"

_RELOCATIONS, _SYMBOLS, _PROGRAM = 4, 2, 1  # ELF's SHT_RELA, SHT_SYMTAB and SHT_PROGBITS
_ABSOLUTE_64 = 1  # R_X86_64_64

_in_use: list[object] = []  # Code stays for as long as the process.


def load(code: bytes) -> int:
    """The address of the entry."""
    if sys.platform == "linux" and ARCHITECTURE == "x86_64":
        return load_elf(code)
    return load_with_llvm(code)


def load_with_llvm(code: bytes) -> int:
    """For any system. Importing LLVM costs more time and memory than a small evaluation."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _in_use.append(engine)
    return engine.get_function_address(ENTRY_NAME)


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int  # For symbols, the section with their names.
    info: int  # For relocations, the section that they change.

    def content(self, code: bytes) -> bytes:
        return code[self.offset : self.offset + self.size]


def load_elf(code: bytes) -> int:
    """For Linux on x86-64. The file is copied whole, and the addresses that its code refers to are filled in.

    That is all the linking that a kernel needs: it has no writable data, and every reference is a 64-bit address.
    """
    memory = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
    memory.write(code)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    table, count = struct.unpack_from("<40xQ12xH", code)
    sections = list(map(_Section._make, struct.iter_unpack("<4xI16xQQII16x", code[table : table + 64 * count])))
    symbols = _symbols(code, sections, start)
    for section in sections:
        if section.kind == _RELOCATIONS and sections[section.info].kind == _PROGRAM:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", section.content(code)):
                if kind != _ABSOLUTE_64:
                    raise NotImplementedError(f"a kernel has a relocation of kind {kind}")
                struct.pack_into("<Q", memory, sections[section.info].offset + offset, symbols[symbol][1] + addend)
    if ctypes.pythonapi.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError("the system does not let this process run detval's compiled kernels")
    _in_use.append(memory)
    return dict(symbols)[ENTRY_NAME]


def _symbols(code: bytes, sections: list[_Section], start: int) -> list[tuple[str, int]]:
    """The name and address of each symbol. Those that the file does not define are CPython's or the C library's."""
    (table,) = (section for section in sections if section.kind == _SYMBOLS)
    names = sections[table.link].content(code)
    symbols = []
    for name_offset, home, offset in struct.iter_unpack("<I2xHQ8x", table.content(code)):
        name = names[name_offset : names.index(0, name_offset)].decode()
        if 0 < home < len(sections):
            address = start + sections[home].offset + offset
        elif home == 0 and name:
            address = _address_in_process(name)
        else:
            address = 0
        symbols.append((name, address))
    return symbols


@functools.cache
def _address_in_process(name: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))
