"""Import of optional dependencies, and inspection of constructor signatures and type annotations."""

import ast
import importlib
import inspect
from types import ModuleType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency.

    Args:
        module: The module's name.
        extra: The extra of this package that installs it.

    Raises:
        ImportError: If the import fails. The message has the install command.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Could not import the optional dependency {module} ({error}). "
            f"Install the {extra!r} extra: pip install 'explore-wrappers[{extra}]'"
        ) from error


def get_constructor_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the named parameters of the constructor of `cls`, following `**kwargs` through its base classes."""
    parameters_by_name: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            _self, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            parameters_by_name = named | parameters_by_name
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
                break
    return parameters_by_name


def accepts_type(annotation: Any, cls: type) -> bool:
    """Return whether a type annotation is `cls`, or a union that has `cls` as a member.

    Args:
        annotation: A parameter's annotation. A postponed one, such as `"bool | None"`, is parsed and not evaluated.
        cls: The type to look for. A parameterized generic matches its origin: `list[bool]` is a `list`, not a `bool`.
    """
    if isinstance(annotation, str):
        try:
            return cls.__name__ in _get_member_names(ast.parse(annotation, mode="eval").body)
        except SyntaxError:
            return False
    origin = get_origin(annotation)
    if origin is Annotated:
        return accepts_type(get_args(annotation)[0], cls)
    if origin in (Union, UnionType):
        return any(accepts_type(member, cls) for member in get_args(annotation))
    return (origin or annotation) is cls


def _get_member_names(node: ast.expr) -> set[str]:
    """Return the unqualified names of the union members in a parsed annotation."""
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return {name}
        case ast.BinOp(left, _, right):
            return _get_member_names(left) | _get_member_names(right)
        case ast.Tuple(members):
            return set().union(*map(_get_member_names, members))
        case ast.Subscript(generic, arguments):
            names = _get_member_names(generic)
            return _get_member_names(arguments) if names & {"Optional", "Union"} else names
    return set()
