"""Where release 0.1 had `summary`, which scripts came to use."""

from pymcts.runs import summary as summary
