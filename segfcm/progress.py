"""Progress messages. They go to the `segfcm` logger, which the command shows."""

import logging

log = logging.getLogger("segfcm")


def stage(doing: str) -> None:
    """Name the step that is starting; the command shows it until the next one."""
    log.debug(doing)


def notice(message: str) -> None:
    """Say something that should stay on the screen."""
    log.info(message)
