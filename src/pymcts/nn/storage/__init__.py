"""Stored weights.

`container` is the file format, and `models` saves and loads models in it. `legacy` converts the
weights of AlphaZero_Gomoku and slap, which `pickles` reads safely. `exported` writes and reads
ONNX files.
"""
