"""Stored weights.

`container` is the file format, and `models` saves and loads models in it. `exported` writes and
reads ONNX files. `pickles` reads other programs' files safely, and `foreign` converts the nets of
AlphaZero_Gomoku and slap. Those two are here, and not in `compat`, because `load_model` uses them.
"""
