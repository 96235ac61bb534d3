"""Optional packages, each installed by the extra of its own name."""

import importlib
from types import ModuleType


def require(package: str, needed_by: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ValueError(f"{needed_by} needs {package}; run `pip install {package}`") from None
