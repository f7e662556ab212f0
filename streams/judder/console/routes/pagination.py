"""Splitting a long list into pages, because a browser takes a second to lay out 1,000 rows."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastapi import Query

PAGE_SIZE = 100
PageParameter = Annotated[int, Query(ge=1, le=10**6)]


class ListPage[T](NamedTuple):
    """The ``items`` on one page of a list. ``number`` starts at 1."""

    items: Sequence[T]
    number: int
    page_count: int


def select_page[T](items: Sequence[T], number: int) -> ListPage[T]:
    """Return the page ``number`` of ``items``, or the last page if the list has become shorter."""
    page_count = max(math.ceil(len(items) / PAGE_SIZE), 1)
    number = min(number, page_count)
    return ListPage(items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, page_count)
