"""A check with no test runner: its exit code is its verdict."""

import sys

from desk import ask

answer = ask("Is order C3 on its way?")
sys.exit(0 if "cancelled" in answer else f"wrong answer: {answer}")
