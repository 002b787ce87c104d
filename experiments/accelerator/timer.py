"""What the tagjax worker and the PyTorch workers have in common."""

from tagjax.benchmark.timing import time_calls


class Timer:
    """Times one implementation in turns. A subclass's `build` sets `implementation`.

    Attributes:
        implementation: has `run()`, which returns an answer once the device has finished, and
            `compute_error(answer)`.
    """

    implementation = None

    def time_turn(self, min_seconds):
        """Return the seconds of each call in a turn of at least `min_seconds`."""
        self.implementation.run()  # the device last ran another process
        return time_calls(self.implementation.run, 1, min_seconds)[0]

    def compute_error(self):
        """Return the relative error of one more answer."""
        return self.implementation.compute_error(self.implementation.run())
