"""An adapter from a recording alone."""

from upshift.adapt.from_capture.build import adapt_capture
from upshift.adapt.from_capture.summary import REPORT_FILE, Adapted

__all__ = ["REPORT_FILE", "Adapted", "adapt_capture"]
