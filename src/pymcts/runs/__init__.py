"""What every trainer shares. Nothing here is public, and reading metrics needs no torch.

run.py          a run's folder, its budget, and its life from the lock to the stop
checkpoints.py  numbered checkpoint files, and an optimiser's state in them
metrics.py      the metrics: the run's own log, and its copy metrics.csv, which a user may edit
history.py      that log's file
sheet.py        the copy's text, in any spreadsheet's dialect; sheet_writer.py adds to it
trackers.py     copies of the metrics for TensorBoard and Weights & Biases
report.py       the metrics as a line of text; picture.py draws them
"""
