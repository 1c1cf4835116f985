"""opbench's own folders in the user's home."""

from pathlib import Path


def cache_folder() -> Path | None:
    return _folder("user_cache_path")


def data_folder() -> Path | None:
    return _folder("user_data_path")


def _folder(kind: str) -> Path | None:
    """None for a user with no home, as in a container that has no entry for its user."""
    import platformdirs

    try:
        path: Path = getattr(platformdirs, kind)("opbench")
    except RuntimeError:
        return None
    return path if path.is_absolute() else None  # Its older releases leave the "~" in.
