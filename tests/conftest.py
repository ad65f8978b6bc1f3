import signal

import pytest


@pytest.fixture
def interrupt_after():
    """Return a function that presses Ctrl-C after so many seconds."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs a timer signal")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
