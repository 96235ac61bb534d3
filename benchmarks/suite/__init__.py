"""pymcts and its peers on the same work, in one run.

    pip install -c constraints.txt -e '.[peers]'
    python -m benchmarks.suite [PART...] --alphazero-gomoku CHECKOUT --out FOLDER

pymcts plays whole games. Each peer then searches positions drawn evenly from such games, with a
fresh tree for each. So a peer meets the same mix of openings and endings, but its batch is always
full, and it is not charged for making moves or for compiling. Each engine first tries a few
settings, and keeps its fastest. Then all run in turn, round after round, and a ratio is taken
within each round, between engines on the same cores. The suite needs Linux and a C++ compiler.

FOLDER gets results.md, results.png and summary.png, made from the newest run of each part that it
holds. The part `report` only makes those again.
"""
