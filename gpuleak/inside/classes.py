"""Questions about an object's class that run none of its code, nor its metaclass's."""

from collections.abc import Iterator, Mapping
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

_OF_TYPES = vars(type)
_TENSORS_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
"""Their getters only read a field. Any other native getter may compute."""


def name_of(kind: type) -> str:
    return str.__str__(_OF_TYPES["__name__"].__get__(kind))


def members_of(kind: type) -> Mapping[str, Any]:
    """What a class itself defines."""
    members: Mapping[str, Any] = _OF_TYPES["__dict__"].__get__(kind)
    return members


def bases_of(kind: type) -> tuple[type, ...]:
    """A class and all that it inherits from."""
    return _OF_TYPES["__mro__"].__get__(kind) or (kind,)


def is_a(item: object, kind: type) -> bool:
    return type.__subclasscheck__(kind, type(item))


def native_attributes(kind: type) -> Iterator[tuple[str, Any]]:
    """The descriptors of a class's slots and of its attributes that are written in C."""
    for base in bases_of(kind):
        for name, each in members_of(base).items():
            if type(each) is MemberDescriptorType or type(each) is GetSetDescriptorType:
                yield name, each


def attributes_of(item: object) -> dict[str, object]:
    """An object's dictionary, or an empty one."""
    for name, descriptor in native_attributes(type(item)):
        if name == "__dict__" and type(found := descriptor.__get__(item)) is dict:
            return found
    return {}


def slots_of(item: object) -> Iterator[tuple[str, object]]:
    for name, descriptor in native_attributes(type(item)):
        if type(descriptor) is MemberDescriptorType or name in _TENSORS_HOOKS:
            try:
                yield name, descriptor.__get__(item)
            except AttributeError:
                continue
