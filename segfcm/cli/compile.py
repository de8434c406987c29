"""`segfcm compile`: compile every kernel now, as for a container image."""

from segfcm.cli.console import say, showing_progress
from segfcm.cli.flags import Parser


def run(words: list[str]) -> int:
    Parser("compile", "Compile every kernel now, so that no later run waits.").parse_args(words)

    from segfcm.api.compiling import compile_kernels

    with showing_progress():
        compile_kernels()
    say("Every kernel is compiled.")
    return 0
