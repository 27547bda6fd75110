"""A live page on which points and settings can be changed while the real solver refits."""

from widemargin._files.extras import require

require("explore", "bokeh")
