"""Write a hub's raw samples to a file that other programs read, in bounded memory."""

from pipeline.export.formats import FORMATS, Format, format_of
from pipeline.export.job import Exported
from pipeline.export.write import ExportCancelledError, ExportResult, export, export_csv

__all__ = [
    "FORMATS",
    "ExportCancelledError",
    "ExportResult",
    "Exported",
    "Format",
    "export",
    "export_csv",
    "format_of",
]
