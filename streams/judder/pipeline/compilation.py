"""Lets Python and the compiled loop of `steady/` share one implementation of a function."""

from collections.abc import Callable

from numba.extending import register_jitable


def jitable[Function: Callable[..., object]](function: Function) -> Function:
    """Allow compiled code to call `function`, which stays an ordinary function for Python.

    Where Python passes a struct, compiled code passes an array element with the same field names.
    `steady/slots.py` lists those fields, and a jitable function may use no others.
    """
    register_jitable(function)
    return function
