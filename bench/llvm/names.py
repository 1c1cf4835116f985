"""How alike the names in a model are."""

import os
from collections.abc import Iterable


def common_start(names: Iterable[str]) -> str:
    return os.path.commonprefix(list(names))  # noqa: RUF071 (they are no paths)
