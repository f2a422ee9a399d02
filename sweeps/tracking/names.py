"""Users' names as parts of MLflow's metric and parameter names, which allow few characters."""

import re
from collections import Counter
from collections.abc import Iterable

from oodsweep.core.schema import key_of

_LONGEST = 110
"""Two parts and a prefix must fit MLflow's 250 characters."""


def safe_names(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Map each name to one of its own that MLflow allows, with `_` for every forbidden character.

    If two names would then be equal, as `c+d` and `c@d` would, or a name is already `taken`, a hash
    is added. The hash depends on the name alone, so a metric never passes from one name to another.
    """
    plain = {name: re.sub(r"[^\w\- ]", "_", name)[:_LONGEST] or "_" for name in names}
    counts, reserved = Counter(plain.values()), set(taken)
    return {
        name: f"{safe}-{key_of(name)[:6]}"
        if safe in reserved or (counts[safe] > 1 and safe != name)
        else safe
        for name, safe in plain.items()
    }
