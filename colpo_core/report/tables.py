"""What report/segmentation.py imports."""

from colpo_core.report.document import Table as Table
