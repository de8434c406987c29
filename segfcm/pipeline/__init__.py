"""From an `Image` to a `Partition`, touching no file. `run.py` shows the order of the steps."""
