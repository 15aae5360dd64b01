"""What a program that was written against one of describe.py's descriptions would miss in another."""

import operator


def _includes(old, new):
    return new is not None and all(each in new for each in old)


# A trait that is not listed must stay equal.
STILL_HOLDS = {
    "of": lambda old, new: True,
    "required": lambda old, new: old or not new,
    "repeatable": lambda old, new: new or not old,
    "bases": _includes,
    "choices": _includes,
    "types": _includes,
    "order": lambda old, new: new is not None and [each for each in new if each in old] == old,
    "minimum": lambda old, new: new is None or new <= old,
    "maximum": lambda old, new: new is None or new >= old,
}


def breaks(old, new):
    """One line for each. An addition is none, unless those who use its owner must now give it."""
    found = []
    for name, traits in old.items():
        if name not in new:
            found.append(f"{name} is gone")
            continue
        for trait, before in traits.items():
            after = new[name].get(trait)
            if not STILL_HOLDS.get(trait, operator.eq)(before, after):
                found.append(f"{name}: {trait} was {before!r}, and is {after!r}")
    added = {name: traits for name, traits in new.items() if name not in old}
    return found + [
        f"{name} is new, and required"
        for name, traits in added.items()
        if traits.get("required") and _takes_keys(old.get(traits["of"]))
    ]


def _takes_keys(owner):
    """A key that was a scalar may gain a form with keys of its own, and require some of those."""
    return owner is not None and "object" in owner.get("types", ["object"])
