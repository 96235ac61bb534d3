"""A net as a list of layers, which the native runtime and the fused GPU path both run.

These need no torch:

layer.py        the list itself
builder.py      makes it from a net's operations
folding.py      merges each batch norm, skip and ReLU into the layer before it
blueprint.py    the operations of a built-in net, from its model file

These get the operations of any module:

lowering.py     runs its `forward`, and checks that this does the same every time
recording.py    catches each of that `forward`'s torch calls
operations.py   the calls that have layers
"""
