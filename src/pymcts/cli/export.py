"""`pymcts export`: a model as an ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.text import printable
from pymcts.cli.shared import OwnNet, output_file
from pymcts.games import make_game


def export(
    source: Annotated[
        str, typer.Argument(metavar="MODEL", help="A run, a model file or a bundled name.")
    ],
    path: Annotated[Path, typer.Argument(metavar="FILE.onnx", callback=output_file)],
    net: OwnNet = None,
    name: Annotated[
        str | None,
        typer.Option("--game", metavar="GAME", help="If the net needs it, or MODEL names none."),
    ] = None,
) -> None:
    """Write a model as an ONNX file that takes batches of any size, and that is a player too."""
    from pymcts.nn import load_model
    from pymcts.nn.model import Model, make_net
    from pymcts.nn.storage.exported import export_onnx

    if path.suffix.lower() != ".onnx":
        raise ValueError(f"the file's name must end in .onnx, not {path.name}")
    game = None if name is None else make_game(name)
    model = load_model(source, module=None if net is None else make_net(net, game), game=game)
    if not isinstance(model, Model):
        raise ValueError(f"{source} does not say which game it is for; give --game")
    export_onnx(model, path, game)
    shape = ", ".join(map(str, model.spec.observation_shape))
    print(printable(f"{path}: from observations [batch, {shape}] to logits and values"))
