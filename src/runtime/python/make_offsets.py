"""Prints offsets.rs. The arguments are the include directories of CPython 3.9 and of each later series."""

import subprocess
import sys
import tempfile

# A constant, its field from each minor version on, and its entry in the table that 3.13 added.
FIELDS: list[tuple[str, dict[int, str | None], str | None]] = [
    ("FIRST_INTERPRETER", {9: "_PyRuntimeState,interpreters.head"}, "runtime_state.interpreters_head"),
    ("NEXT_INTERPRETER", {9: "PyInterpreterState,next"}, "interpreter_state.next"),
    ("FIRST_THREAD", {9: "PyInterpreterState,tstate_head", 11: "PyInterpreterState,threads.head"},
     "interpreter_state.threads_head"),
    ("NEXT_THREAD", {9: "PyThreadState,next"}, "thread_state.next"),
    ("THREAD_POINTER", {9: "PyThreadState,thread_id"}, "thread_state.thread_id"),
    ("THREAD_TID", {11: "PyThreadState,native_thread_id"}, "thread_state.native_thread_id"),
    ("THREAD_FRAME", {9: "PyThreadState,frame", 11: "PyThreadState,cframe"}, "thread_state.current_frame"),
    ("CFRAME_FRAME", {11: "_PyCFrame,current_frame"}, None),
    ("FRAME_CALLER", {9: "PyFrameObject,f_back", 11: "_PyInterpreterFrame,previous"}, "interpreter_frame.previous"),
    ("FRAME_CODE", {9: "PyFrameObject,f_code", 11: "_PyInterpreterFrame,f_code"}, "interpreter_frame.executable"),
    ("FRAME_POSITION", {9: "PyFrameObject,f_lasti", 11: "_PyInterpreterFrame,prev_instr"},
     "interpreter_frame.instr_ptr"),
    ("FRAME_MARK", {11: "_PyInterpreterFrame,is_entry", 12: "_PyInterpreterFrame,owner"}, "interpreter_frame.owner"),
    ("CODE_NAME", {9: "PyCodeObject,co_name", 11: "PyCodeObject,co_qualname"}, "code_object.qualname"),
    ("CODE_FILE", {9: "PyCodeObject,co_filename"}, "code_object.filename"),
    ("CODE_FIRST_LINE", {9: "PyCodeObject,co_firstlineno"}, "code_object.firstlineno"),
    ("CODE_LINES", {9: "PyCodeObject,co_lnotab", 10: "PyCodeObject,co_linetable"}, "code_object.linetable"),
    ("CODE_BYTECODE", {11: "PyCodeObject,co_code_adaptive"}, "code_object.co_code_adaptive"),
    ("CODE_COPIES", {}, "code_object.co_tlbc"),
    ("OBJECT_TYPE", {9: "PyObject,ob_type"}, "pyobject.ob_type"),
    ("OBJECT_SIZE", {9: "PyVarObject,ob_size"}, "bytes_object.ob_size"),
    ("TYPE_NAME", {9: "PyTypeObject,tp_name"}, "type_object.tp_name"),
    ("BYTES_DATA", {9: "PyBytesObject,ob_sval"}, "bytes_object.ob_sval"),
    ("STRING_LENGTH", {9: "PyASCIIObject,length"}, "unicode_object.length"),
    ("STRING_STATE", {9: "PyASCIIObject,state"}, "unicode_object.state"),
    ("ASCII_DATA", {9: "PyCompactUnicodeObject,utf8_length"}, "unicode_object.asciiobject_size"),
]
PROLOGUE = """#define Py_BUILD_CORE
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
"""


def column(minor: int, include: str) -> list[str]:
    prints = []
    for name, fields, entry in FIELDS:
        field = fields.get(max((since for since in fields if since <= minor), default=0))
        if minor >= 13:
            field = f"_Py_DebugOffsets,{entry}" if entry and (name, minor) != ("CODE_COPIES", 13) else None
        prints.append(f'printf("%d ", (int)offsetof({field}));' if field else 'printf("-1 ");')
    source = f"{PROLOGUE}_Static_assert(PY_MINOR_VERSION == {minor}, \"order\");\nint main() {{ {''.join(prints)} }}"
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["cc", "-xc", "-", "-I", include, "-o", f"{scratch}/print"], input=source.encode(), check=True)
        return subprocess.check_output([f"{scratch}/print"], text=True).split()


def main() -> None:
    columns = [column(minor, include) for minor, include in enumerate(sys.argv[1:], 9)]
    print("//! Made by `make_offsets.py` from CPython's headers (PSF-2.0), for 64-bit builds.\n")
    print("/// A field's offset in each series from 3.9, or -1. From 3.13 on, it is the place of that offset in the")
    print(f"/// build's own table.\npub type Row = [i16; {len(columns)}];\n")
    for (name, _, _), row in zip(FIELDS, zip(*columns)):
        print(f"pub const {name}: Row = [{', '.join(row)}];")


main()
