"""Makes modules of this folder's texts, without the program's import system learning of them."""

import builtins
import types
from collections.abc import Callable
from typing import Any

_PACKAGE = "gpuleak.inside."


def load(sources: bytes, services: dict[str, Any]) -> Callable[[str], None]:
    """Returns what runs a task: the function `run` of the module that it is given the name of."""
    fields = sources.decode().split("\0")
    texts = dict(zip(fields[::2], fields[1::2], strict=False))
    modules: dict[str, types.ModuleType] = {}
    hook = types.SimpleNamespace(**services)

    def find(name: str, *rest: Any) -> types.ModuleType:
        if not name.startswith(_PACKAGE):
            return builtins.__import__(name, *rest)
        if name not in modules:
            module, own_name = types.ModuleType(name), name.removeprefix(_PACKAGE)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": find}
            exec(compile(texts[own_name], f"<gpuleak {own_name}>", "exec"), vars(module))
            modules[name] = module
        return modules[name]

    def run(task: str) -> None:
        try:
            find(_PACKAGE + task).run(hook)
        except Exception as error:
            hook.log(ascii(error))
            raise

    return run
