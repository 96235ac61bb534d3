"""What every trainer shares. Nothing here is public, and reading metrics needs no torch.

run.py          a run's folder, its budget, and its life from the lock to the stop
checkpoints.py  numbered checkpoint files, and an optimiser's state in them
metrics.py      metrics.csv, which a user may edit while a run adds to it
table.py        that file's text, in any spreadsheet's dialect
trackers.py     copies of the metrics for TensorBoard and Weights & Biases
report.py       the metrics as a line of text and as a picture
"""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names
from pymcts.runs.metrics import MetricsFollower, Row, read_metrics, run_metrics
from pymcts.runs.report import draw, opponents, rating_text, summary, why_not_learned

if TYPE_CHECKING:
    from pymcts.runs.checkpoints import Checkpoints, optimizer_tensors, restore_optimizer
    from pymcts.runs.run import Budget, Run, RunFolder

__getattr__, __dir__ = lazy_names(
    __name__,
    dict.fromkeys(["Checkpoints", "optimizer_tensors", "restore_optimizer"], "checkpoints")
    | dict.fromkeys(["Budget", "Run", "RunFolder"], "run"),
)
