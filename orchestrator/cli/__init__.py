"""The command line: arguments in, rich output out."""

from orchestrator.cli.app import main

__all__ = ["main"]
