"""gpuleak's declarations for HSA and Level Zero, against the vendors' own headers."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest
from support import vendor_clients
from support.programs import INCLUDE
from support.synthetic import HOOK

from gpuleak.sampler import sysman

pytestmark = [
    pytest.mark.vendors,
    pytest.mark.skipif(not vendor_clients.FOLDER.exists(), reason="needs .ci/vendor-clients"),
]

# Our header, the rows, and the real headers with their folder.
APIS = {
    "hsa": ("hsa_abi.h", "hsa", "hip/include", "hsa/hsa.h hsa/hsa_ext_amd.h"),
    "ze": ("ze_abi.h", "level_zero", "debian13/usr/include", "level_zero/zes_api.h"),
}
# Newer than the packaged headers, or the driver's own. Their rows follow the vendors' sources.
UNPACKAGED = {
    "hsa_amd_portable_export_dmabuf_v2",
    "zeMemGetIpcHandleWithProperties",
    "zePhysicalMemGetProperties",
    "zeCommandListAppendLaunchKernelWithArguments",
    "zeCommandListAppendLaunchKernelWithParameters",
    *("zexMemGetIpcHandles", "zexMemOpenIpcHandles"),
    *("zexDriverImportExternalPointer", "zexDriverReleaseImportedPointer"),
}
# Prints a function's result and arguments: each one's size, and after a star what it points at.
PRELUDE = """
#include <cstddef>
#include <cstdio>
#include <type_traits>
template <class T> auto pointee(int) -> std::integral_constant<size_t, sizeof(T)>;
template <class T> auto pointee(...) -> std::integral_constant<size_t, 0>;
template <class T> void show_type() {
    if constexpr (std::is_void_v<T>) printf(" 0");
    else printf(" %zu", sizeof(T));
    using To = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T> && !std::is_void_v<To> && !std::is_function_v<To>)
        printf("*%zu", decltype(pointee<To>(0))::value);
}
template <class R, class... A> void show(const char *name, R (*)(A...)) {
    printf("%s", name), show_type<R>(), (show_type<A>(), ...), puts("");
}
#define FUNCTION(name) show(#name, (decltype(&name))nullptr);
#define VALUE(name, value) printf("%s %lld\\n", name, (long long)(value));
"""


def evaluate(headers, folder, statements):
    """What each statement prints, by its first word."""
    includes = "".join(f"#include <{each}>\n" for each in headers.split())
    Path("show.cpp").write_text(f"{includes}{PRELUDE}int main() {{ {' '.join(statements)} }}")
    subprocess.run(["c++", "-std=c++17", "-w", f"-idirafter{folder}", "show.cpp"], check=True)
    lines = subprocess.check_output("./a.out", text=True).splitlines()
    return {name: rest for name, *rest in map(str.split, lines)}


def in_real_headers(api, statements):
    return evaluate(APIS[api][3], vendor_clients.FOLDER / APIS[api][2], statements)


def value(expression):
    return f'VALUE("{expression.replace(" ", "")}", {expression})'


def layouts(text):
    for members, names in re.findall(r"typedef struct {([^}]*)} ([\w, ]+);", text):
        for name in names.split(", "):
            yield value(f"sizeof({name})")
            for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", members):
                yield value(f"offsetof({name}, {member})")


def without_pointees(types):
    return [each.partition("*")[0] for each in types]


@pytest.mark.parametrize("api", APIS)
def test_constants_layouts_and_prototypes_agree(api):
    text = (INCLUDE / APIS[api][0]).read_text()
    functions = set(re.findall(r"^\w+ (\w+)\(", text, re.M)) - UNPACKAGED
    statements = [
        *map(value, re.findall(r"^    ([A-Z_]+) = ", text, re.M)),
        *layouts(text),
        *(f"FUNCTION({name})" for name in functions),
    ]
    ours, real = evaluate(APIS[api][0], INCLUDE, statements), in_real_headers(api, statements)
    assert len(ours) > 100
    assert {name: without_pointees(each) for name, each in ours.items()} == {
        name: without_pointees(each) for name, each in real.items()
    }


@pytest.mark.parametrize("api", APIS)
def test_rows_read_words_where_the_real_calls_have_them(api):
    table = (HOOK / APIS[api][1] / "rows.def").read_text()
    rows = dict(re.findall(r"^(?:CALL|UNEXPORTED)\((\w+),(.*)", table, re.M))
    rows = {name: row for name, row in rows.items() if "__" not in name and name not in UNPACKAGED}
    real = in_real_headers(api, [f"FUNCTION({name})" for name in rows])
    for name, row in rows.items():
        result, *types = real[name]
        if ", work, " in row:
            continue
        stack = re.search(r"stack_words = (?:STACK_WORDS\((\d+)\)|IPC_HANDLE_WORDS)", row)
        assert result == "4", name
        assert ("64" in types) == bool(stack and not stack[1]), name
        assert (len(types) if len(types) > 6 else 0) == int((stack and stack[1]) or 0), name
        for source, past, index in re.findall(r"(ARG|OUT)\((PAST_IPC_HANDLE\()?(\d)", row):
            assert bool(past) == ("64" in types[: int(index)]), name
            argument = types[int(index)]
            assert argument == "8*8" if source == "OUT" else argument[0] == "8", name


def test_samplers_structs_agree():
    structs = {
        sysman.CoreProperties: ("ze_device_properties_t", None),
        sysman.DeviceProperties: ("zes_device_properties_t", "DEVICE_PROPERTIES"),
        sysman.PciProperties: ("zes_pci_properties_t", "PCI_PROPERTIES"),
        sysman.MemoryState: ("zes_mem_state_t", "MEM_STATE"),
        sysman.ProcessState: ("zes_process_state_t", "PROCESS_STATE"),
    }
    ours = {}
    for layout, (name, stype) in structs.items():
        ours[f"sizeof({name})"] = ctypes.sizeof(layout)
        members = (member for member, _ in layout._fields_ if member != "unused")
        ours |= {f"offsetof({name},{e})": getattr(layout, e).offset for e in members}
        if stype:
            ours[f"ZES_STRUCTURE_TYPE_{stype}"] = layout.STYPE
    real = in_real_headers("ze", list(map(value, ours)))
    assert ours == {name: int(figure) for name, (figure,) in real.items()}


def test_real_libraries_have_each_exported_row():
    files = ("hip/lib/libhsa-runtime64.so.1", "ze/lib/libze_loader.so.1")
    symbols = subprocess.check_output(["nm", "-D", *files], cwd=vendor_clients.FOLDER, text=True)
    tables = "".join((HOOK / each[1] / "rows.def").read_text() for each in APIS.values())
    missing = set(re.findall(r"^CALL\((\w+)", tables, re.M)) - set(re.findall(r"\w+", symbols))
    assert missing == {"hsa_amd_portable_export_dmabuf_v2"}
