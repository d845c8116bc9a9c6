"""The command line. Nothing heavy is imported until a command runs."""

from loadstone.cli.commands import main

__all__ = ["main"]
