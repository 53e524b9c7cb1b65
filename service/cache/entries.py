"""The cache's entries, listed by the module that they came of, so that it can be forgotten."""

from ..calls import Call, module_key
from ..schemas import Request
from ..store.interface import FAR_FUTURE, Shelf

_ALL = 1 << 31


def keep(cache: Shelf, call: Call, key: str, value: str, *made_from: str) -> None:
    """`made_from` are the keys of other entries, which another copy of the kernel may have made."""
    listing = module_key(call.owner, call.request)
    cache.put(key, value.encode(), listing, " ".join((*made_from, key)))


def forget(cache: Shelf, owner: str, request: Request) -> None:
    """Every answer about its module, whatever the verb and the options."""
    for _, keys, _ in cache.recent(module_key(owner, request), FAR_FUTURE, _ALL):
        for key in keys.split():
            cache.delete(key)
    # Those are an earlier version's. None is ever served, and any may hold the module.
    cache.delete_unlisted()
