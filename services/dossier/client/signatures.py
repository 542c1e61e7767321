"""Makes `help()` show a client's method as it is called."""

import inspect
from collections.abc import Callable
from typing import Any, Unpack, get_args, get_origin, get_type_hints


def describe(method: Callable[..., Any], build: Callable[..., Any]) -> None:
    """Gives `method` the name, text and parameters of the function that builds its call, with each option by name."""
    built = inspect.signature(build)
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    for parameter in built.parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            parameters += [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=..., annotation=kind)
                for name, kind in get_type_hints(*get_args(parameter.annotation)).items()
            ]
        else:
            parameters.append(parameter)
    [result] = get_args(built.return_annotation)
    method.__name__ = method.__qualname__ = build.__name__
    method.__doc__ = build.__doc__
    vars(method)["__signature__"] = inspect.Signature(parameters, return_annotation=result)
