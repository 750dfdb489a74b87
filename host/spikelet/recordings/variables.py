from collections.abc import Iterable


def name_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
