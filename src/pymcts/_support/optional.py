"""What is installed and where, and packages that come only with an extra."""

import site
import sys
import sysconfig
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeGuard

if TYPE_CHECKING:
    from torch import nn


def installed_folders() -> list[str]:
    """Where Python and its installers keep code. Any other code is the user's own."""
    return [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]


def is_installed(*packages: str) -> bool:
    """Without importing them."""
    return all(
        sys.modules[name] is not None if name in sys.modules else find_spec(name) is not None
        for name in packages
    )


def can_import(package: str) -> bool:
    """By importing it, since an installed package may still fail to load."""
    try:
        import_module(package)
    except (ImportError, OSError):
        return False
    return True


def is_module(candidate: object) -> "TypeGuard[nn.Module]":
    """Whether it is an `nn.Module`. Nothing can be one before torch is loaded."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(candidate, torch.nn.Module)


def require(
    needed_by: str, *packages: str, pip: str | None = None, error: type[Exception] = ValueError
) -> None:
    """`pip` is what to install, where that is not the packages' own names."""
    if not is_installed(*packages):
        names = pip or " ".join(packages)
        raise error(f"{needed_by} needs {' and '.join(names.split())}; run `pip install {names}`")
