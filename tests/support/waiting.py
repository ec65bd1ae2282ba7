import time


def wait_until(condition, seconds=60, what=""):
    """Return the first true value of `condition()`. The limit guards against a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what or condition}.")
        time.sleep(0.1)
    return value
