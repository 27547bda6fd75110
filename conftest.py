from importlib.util import find_spec

# Looking for doctests imports every source file, and this one needs an extra that the tests do not.
collect_ignore = [] if find_spec("torch") else ["src/widemargin/_kernels/device.py"]
