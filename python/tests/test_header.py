"""Every struct and constant that the package declares, against what a C compiler makes of elman.h."""

import ctypes
import enum
import importlib
import itertools
import os
import pkgutil
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import elman
from elman import _library
from elman.torch._engine import TensorLayout, dense_view, view, view_at
from elman.torch._packing import packer

HEADER = Path(__file__).parents[2] / "include/elman/elman.h"

#: Whole numbers and tables of them that are the package's own. Every other one must be in the header.
NOT_IN_THE_HEADER = {
    "_FRESHLY_MAPPED_BYTES",
    "_HUGE_PAGE_BYTES",
    "_MADV_FREE",
    "_MADV_HUGEPAGE",
    "LARGE_BYTES",
    "BUILD",
    "FIRST_WEIGHT",
    "_MOST_PLANS",
    "_WORD",
    "_GOLDEN_RATIO",
}

#: What __builtin_classify_type gives.
INTEGER, POINTER, REAL, STRUCT = 1, 5, 8, 12

MODULES = [importlib.import_module(found.name) for found in pkgutil.walk_packages(elman.__path__, "elman.")]
GLOBALS = [(name, value) for module in MODULES for name, value in vars(module).items()]


def subclasses(base):
    for each in base.__subclasses__():
        yield each
        yield from subclasses(each)


STRUCTS = [
    each for each in subclasses(ctypes.Structure) if each.__module__.startswith("elman.") and hasattr(each, "_fields_")
]


def title(struct):
    return f"{struct.__module__}.{struct.__name__}"


def declared_names():
    """The header's structs, each with its fields' names, and its constants' names."""
    text = re.sub(r"//.*", "", HEADER.read_text())
    text = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", text)  # A pointer to a function becomes its name.
    structs = {
        name: re.findall(r"(\w+)(?:\[\w+\])?\s*[,;]", body)
        for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL)
    }
    return structs, re.findall(r"\b(ELMAN_\w+) =", text)


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    """A list of (name, offset, size, kind) for each struct, each struct's size, and the constants."""
    compiler = shutil.which(os.environ.get("CC", "cc"))
    if compiler is None or not HEADER.exists():
        pytest.skip("it needs a C compiler and elman.h")
    structs, constants = declared_names()
    lines = [f'printf("%lld ", (long long){name});' for name in constants]
    for struct, names in structs.items():
        lines.append(f'printf("%zu ", sizeof({struct}));')
        for name in names:
            field = f"(({struct}*)0)->{name}"
            facts = f"offsetof({struct}, {name}), sizeof({field}), __builtin_classify_type({field})"
            lines.append(f'printf("%zu %zu %d ", {facts});')
    source = "\n".join(["#include <stdio.h>", f'#include "{HEADER}"', "int main(void) {", *lines, "}"])
    program = tmp_path_factory.mktemp("header") / "facts"
    subprocess.run([compiler, "-std=c99", "-x", "c", "-", "-o", program], input=source, text=True, check=True)
    numbers = map(int, subprocess.check_output([program]).split())

    values = {name: next(numbers) for name in constants}
    layouts, sizes = {}, {}
    for struct, names in structs.items():
        sizes[struct] = next(numbers)
        layouts[struct] = [(name, *itertools.islice(numbers, 3)) for name in names]
    return layouts, sizes, values


def kind_of(field_type):
    if issubclass(field_type, ctypes.Structure):
        return STRUCT
    code = getattr(field_type, "_type_", None)
    if not isinstance(code, str) or code in "Pz":
        return POINTER
    return REAL if code in "fd" else INTEGER


@pytest.mark.parametrize("struct", STRUCTS, ids=title)
def test_a_struct_has_the_headers_fields(struct, header):
    layouts, sizes, _ = header
    ours = [
        (name, getattr(struct, name).offset, ctypes.sizeof(field_type), kind_of(field_type))
        for name, field_type in struct._fields_
    ]
    names = {field[0] for field in ours}

    def likeness(candidate):
        theirs = {field[0] for field in layouts[candidate]}
        return len(names & theirs), -len(theirs)

    counterpart = max(layouts, key=likeness)
    theirs, size = layouts[counterpart], sizes[counterpart]
    # A struct that can grow may stop short, where the first field that it leaves out begins.
    if theirs[0][0] == "size" and len(ours) < len(theirs):
        theirs, size = theirs[: len(ours)], theirs[len(ours)][1]
    assert ours == theirs, counterpart
    assert ctypes.sizeof(struct) == size, counterpart


def declared_constants():
    """(name, number) from the capitalised globals: a number, a table between words and numbers, or an IntEnum."""
    for name, value in GLOBALS:
        if isinstance(value, type) and issubclass(value, enum.IntEnum) and value.__module__.startswith("elman."):
            yield from ((member.name, member.value) for member in value)
        elif not name.isupper() or name in NOT_IN_THE_HEADER:
            continue
        elif type(value) is int:
            yield name.lstrip("_"), value
        elif isinstance(value, dict):
            for pair in value.items():
                yield from (order for order in (pair, pair[::-1]) if tuple(map(type, order)) == (str, int))


def test_every_constant_has_the_headers_value(header):
    *_, values = header
    checked = set()
    for word, number in declared_constants():
        name = "ELMAN_" + word.upper().removeprefix("RNN_").removeprefix("ELMAN_")
        name = name if name in values else name + "S"  # As the unit "word" is ELMAN_WORDS.
        assert name in values, f"elman.h has no constant for {word}; rename it, or add it to NOT_IN_THE_HEADER"
        assert number == values[name], name
        checked.add(name)
    assert checked >= {"ELMAN_ALIGNMENT", "ELMAN_BF16", "ELMAN_SEQ2SEQ", "ELMAN_SUM", "ELMAN_TANH"}


def test_the_search_finds_structs_in_every_part_of_the_package():
    assert {"elman._model._Text", "elman.torch._stack_calls.Run"} <= set(map(title, STRUCTS))


def test_each_status_raises_its_own_error(header):
    *_, values = header
    _library._raise_for(values["ELMAN_OK"])
    for name, expected in [
        ("INVALID_ARGUMENT", _library.InvalidArgument),
        ("BAD_INPUT", _library.Error),
        ("UNSUPPORTED", _library.Error),
        ("OUT_OF_MEMORY", _library.OutOfMemory),
        ("FAILED", _library.Error),
    ]:
        with pytest.raises(_library.Error) as failure:
            _library._raise_for(values[f"ELMAN_{name}"])
        assert failure.type is expected, name


def test_a_packer_gives_the_bytes_that_ctypes_would():
    class Padded(_library.Struct):
        _fields_ = _library.fields(
            first=ctypes.c_int32, tensor=TensorLayout, left_out=TensorLayout, at=ctypes.c_void_p, last=ctypes.c_float
        )

    given = {"last": 0.5, "at": 2**63 + 1, "first": -3}
    tensor = TensorLayout(1, 2, 3, 4, 5, 6, 7)
    assert packer(Padded)(tensor=bytes(tensor), **given) == bytes(Padded(tensor=tensor, **given))
    with pytest.raises(TypeError, match="misspelt"):
        packer(Padded)(misspelt=1)


def test_a_view_puts_each_number_in_its_field():
    tensor = torch.zeros(2, 4, 5, dtype=torch.bfloat16)
    names = ("steps", "rows", "width", "step_stride", "row_stride")
    for batch_first, expected in [(False, (2, 4, 5, 20, 5)), (True, (4, 2, 5, 5, 20))]:
        found = TensorLayout.from_buffer_copy(view(tensor, batch_first))
        assert (found.data, found.type) == (tensor.data_ptr(), _library.PRECISIONS["bf16"])
        assert tuple(getattr(found, name) for name in names) == expected
    assert view_at(tensor, dense_view(tensor.shape, tensor.dtype)) == view(tensor)
