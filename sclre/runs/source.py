"""A description of a user's code that changes whenever the code or what it reads changes."""

import dis
import functools
import hashlib
import inspect
import pickle
import sys
import sysconfig
from pathlib import Path
from types import CodeType
from typing import Any

_LIBRARIES = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__firstlineno__", "_abc_impl"}
_CLASS_BOOKKEEPING |= {"__static_attributes__", "__annotate_func__", "__annotations_cache__"}


def describe(thing: Any, inside: tuple[int, ...] = ()) -> Any:
    """JSON for `thing`, following the helpers, constants and classes that it refers to.

    Installed libraries are only named. Pickling by value would not do: it holds the name of the
    notebook kernel's temporary file, which differs on every start.
    """
    if thing is None or isinstance(thing, str | int | float):
        return repr(thing)
    if id(thing) in inside:
        return "recursion"
    within = functools.partial(describe, inside=(*inside, id(thing)))
    if isinstance(thing, list | tuple):
        return [within(item) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(str(within(item)) for item in thing)
    if isinstance(thing, dict):
        return [within(item) for item in thing.items()]
    if isinstance(thing, CodeType):
        return [thing.co_code.hex(), thing.co_names, within(thing.co_consts)]
    if isinstance(thing, functools.partial):
        return within([thing.func, thing.args, thing.keywords])
    if isinstance(thing, property):
        return within(thing.fget)
    if inspect.ismethod(thing):
        return within([thing.__func__, thing.__self__])
    if inspect.ismodule(thing):
        return thing.__name__ if _is_library(thing.__name__) else _source(thing)
    if inspect.isroutine(thing) or inspect.isclass(thing):
        thing = inspect.unwrap(thing)
        if _is_library(getattr(thing, "__module__", None) or "builtins"):
            return thing.__name__
        if inspect.isclass(thing):
            members = {k: v for k, v in vars(thing).items() if k not in _CLASS_BOOKKEEPING}
            return within([thing.__bases__, members])
        return within(_function_parts(thing))
    if hasattr(thing, "tolist"):  # arrays and tensors, whose repr leaves values out
        return hashlib.sha256(repr(thing.tolist()).encode()).hexdigest()
    if hasattr(thing, "__dict__"):
        return within([type(thing), vars(thing)])
    return hashlib.sha256(pickle.dumps(thing)).hexdigest()


def _function_parts(function: Any) -> list[Any]:
    known = function.__globals__
    used = {name: known[name] for name in sorted(_names(function.__code__)) if name in known}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    try:
        text = _source(function)
    except OSError:  # typed at a plain prompt
        text = function.__code__
    return [text, used, closure, function.__defaults__, function.__kwdefaults__]


def _source(thing: Any) -> str:
    return inspect.getsource(thing).strip()


def _names(code: CodeType) -> set[str]:
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    loads = [step.argval for step in dis.get_instructions(code) if step.opname in _GLOBAL_LOADS]
    return set(loads).union(*nested)


def _is_library(module: str) -> bool:
    if module == "__main__" or module not in sys.modules:
        return False
    file = getattr(sys.modules[module], "__file__", None)
    if file is None or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return True
    return any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)
