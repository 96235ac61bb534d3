"""Where release 0.1 had `read_metrics`, which scripts came to use."""

from pymcts.runs import read_metrics as read_metrics
