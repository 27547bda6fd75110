import signal
from importlib.util import find_spec

# Looking for doctests imports every source file, and this one needs an extra that the tests do not.
collect_ignore = [] if find_spec("torch") else ["src/widemargin/_kernels/device.py"]

# A shell starts its background jobs with Ctrl-C ignored, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
