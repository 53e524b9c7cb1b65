"""What some functions can come to use, by the names in their code and in the tests' code that they
name. Nothing is run."""

import inspect
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType

_FOLLOWED = {"tests", "testkit", "benchmarks"}


@cache
def _words(code):
    """Its globals and attributes, and those of the functions within it."""
    inner = [_words(each) for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(code.co_names).union(*inner)


def _is_followed(name):
    return name.partition(".")[0] in _FOLLOWED


def _members(owner, words):
    """Of another package's module only its code, or `sys.modules` would lead everywhere."""
    found = [vars(owner)[word] for word in vars(owner).keys() & words]
    if isinstance(owner, type) or _is_followed(owner.__name__):
        return found
    return [member for member in found if type(member) in (FunctionType, ModuleType)]


def _inside(thing):
    """What a wrapper or a collection holds. Any other object stands for its class."""
    kind = type(thing)
    if kind in (dict, list, tuple):
        return list(thing.values() if kind is dict else thing)
    if kind is partial:
        return [thing.func, *thing.args]
    if kind is MethodType:
        return [thing.__func__, thing.__self__]
    return [thing.__wrapped__] if hasattr(kind, "cache_clear") else [kind]


def _body(function):
    by_hypothesis = getattr(function, "hypothesis", None)
    return inspect.unwrap(by_hypothesis.inner_test if by_hypothesis else function)


def reached(roots, opaque=()):
    """The full names of functions and classes. What the `opaque` ones use does not count.

    A member of a module or a class counts if any function on the way has its name as a word.
    """
    names, words, owners, seen, stack = set(), {"__init__"}, [], {}, list(roots)
    while stack:
        while stack:
            if id(thing := stack.pop()) in seen:
                continue
            seen[id(thing)] = thing
            if type(thing) is ModuleType:
                owners.append(thing)
            elif not issubclass(type(thing), (FunctionType, type)):
                stack += _inside(thing)
            else:
                names.add(name := f"{thing.__module__}.{thing.__qualname__}")
                if not _is_followed(name) or name in opaque:
                    continue
                if isinstance(thing, type):
                    owners.append(thing)
                    stack += thing.__bases__
                else:
                    function = _body(thing)
                    words |= (used := _words(function.__code__))
                    stack += [*map(function.__globals__.get, used), function.__defaults__]
        stack = [m for owner in owners for m in _members(owner, words) if id(m) not in seen]
    return names
