"""The one place that has the version. The build reads it from here."""

__version__ = "0.4.0"
