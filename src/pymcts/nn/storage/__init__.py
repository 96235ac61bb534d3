"""Stored weights.

`container` is the file format, and `tensors` puts torch's tensors in it. `models` saves and loads
models, and `finding` looks for their files. `exported` writes ONNX files. `pickles` reads other
programs' files safely, and `foreign` converts the nets of AlphaZero_Gomoku and slap. Those two are
here, and not in `compat`, because `load_model` uses them.
"""
