"""The pictures, drawn on Matplotlib axes. ``widemargin.plot`` gives them their public form."""

from widemargin._files.extras import require

require("plot", "matplotlib")
