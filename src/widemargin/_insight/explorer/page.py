"""The explorer's page. The server owns the points: the browser reports the pointer and draws what it is sent."""

import math
import time
from typing import Any

import numpy as np
from bokeh import events, models, palettes
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import widgets
from bokeh.models.annotations import Label, Span
from bokeh.plotting import figure

from widemargin._compute.arrays import Floats, Ints
from widemargin._insight.explorer.frame import Frame, fit_frame, lift
from widemargin._insight.explorer.scenes import MOST_POINTS, Scene
from widemargin._insight.palette import ALARM, INK, MUTED, colour_of

_KERNELS = {"linear": "linear", "poly": "polynomial, degree 2", "rbf": "RBF"}
_PIXELS, _GRAB = 560, 9  # the plot's side, and how near a click must be to a point
_BREATH = 0.01  # seconds after a redraw in which waiting events are read, so that a drag never lags behind
_RINGS = ("#ffffff", INK, ALARM)  # for an alpha at 0, between the bounds, and at C
_KEY = (
    "Click empty space to add a point, click a point to delete it, or drag one. The solid line is the model and the "
    "dashed lines are its margins. Support vectors have rings: <b>black</b> on the margin, and "
    f'<b style="color:{ALARM}">red</b> where alpha has hit C.'
)


def _log_slider(title: str, start: float, end: float) -> Any:
    shown = models.CustomJSTickFormatter(code="return `${Number((10 ** tick).toPrecision(2))}`")
    return widgets.Slider(name=title, title=title, start=start, end=end, value=0, step=0.02, format=shown, width=270)


def _source(name: str, *columns: str) -> Any:
    return models.ColumnDataSource({each: [] for each in columns}, name=name)


def _plot(**options: Any) -> Any:
    plot = figure(tools=[], toolbar_location=None, outline_line_color="#d9dee4", **options)
    plot.grid.visible = False
    for axis in plot.axis:
        axis.update(axis_label_text_font_style="normal", minor_tick_line_color=None, axis_line_color=None)
    return plot


class Explorer:
    points: Floats
    labels: Ints | None

    def __init__(self, document: Document, scenes: dict[str, Scene]) -> None:
        self.document, self.scenes = document, scenes
        self.held: int | None = None
        self.waiting, self.drawn_at = False, 0.0
        self.marks = _source("points", "x", "y", "place", "alpha", "score", "colour", "ring", "size", "width")
        self.lifted = _source("lifted", "x", "y", "foot", "colour", "ring", "size", "opacity")
        self.field = _source("field", "image", "corner", "side")
        self.boundary, self.margins, self.sheet, self.plane = (
            _source(name, "x", "y") for name in ("boundary", "margins", "sheet", "plane")
        )
        self.hint = widgets.Div(render_as_text=True, height=22, styles={"font-size": "14px", "font-weight": "600"})
        choices, sliders = self._controls()
        side = column(self._alpha_plot(), self._lift_plot())
        heading = widgets.Div(text="<h2 style='margin:0'>widemargin explorer</h2>")
        key = widgets.Div(text=_KEY, width=1080, styles={"color": "#52606d"})
        page = column(heading, choices, sliders, self.hint, row(self._main_plot(), side), key, margin=16)
        document.add_root(page)
        document.title = "widemargin explorer"
        self._load()
        self._redraw()

    def _controls(self) -> tuple[Any, Any]:
        self.preset: Any = widgets.RadioButtonGroup(name="preset", labels=list(self.scenes), active=0)
        self.kernel: Any = widgets.RadioButtonGroup(name="kernel", labels=list(_KERNELS.values()), active=0)
        self.brush: Any = widgets.RadioButtonGroup(name="brush", labels=[], active=0)
        self.C, self.gamma = _log_slider("C", -2, 3), _log_slider("gamma", -2, 2)
        self.epsilon = widgets.Slider(
            name="epsilon", title="epsilon", start=0, end=1.5, value=0.4, step=0.02, width=270
        )
        self.turn = widgets.Slider(name="turn", title="turn the lifted view", start=-180, end=180, value=25, width=270)
        reset = widgets.Button(label="Reset")
        reset.on_click(lambda: self._load())
        self.preset.on_change("active", lambda attr, old, new: self._load())
        self.kernel.on_change("active", lambda attr, old, new: self._changed())
        for slider in (self.C, self.gamma, self.epsilon, self.turn):
            slider.bar_color = "#3fb8af"  # the colour that Bokeh gives a slider once it has been disabled
            slider.on_change("value", lambda attr, old, new: self._changed())
        choices = row(self.preset, reset, self.kernel, self.brush, spacing=10)
        return choices, row(self.C, self.gamma, self.epsilon, self.turn, spacing=20)

    def _main_plot(self) -> Any:
        self.main = plot = _plot(
            name="main", frame_width=_PIXELS, frame_height=_PIXELS, x_range=(-1, 1), y_range=(-1, 1)
        )
        shades = palettes.interp_palette(("#b5d6e9", "#ffffff", "#f8e2b3"), 255)
        mapper = models.LinearColorMapper(palette=shades, low=-1.5, high=1.5)
        plot.image("image", "corner", "corner", "side", "side", source=self.field, color_mapper=mapper)
        plot.line("x", "y", source=self.margins, color=MUTED, line_dash="dashed", line_width=1.5)
        plot.line("x", "y", source=self.boundary, color=INK, line_width=2)
        marks = plot.scatter("x", "y", "size", source=self.marks, color="colour", line_color="ring", line_width="width")
        plot.add_tools(self._hover(marks))
        self.status = Label(name="status", x=8, y=6, x_units="screen", y_units="screen", text_color=INK)
        self.status.update(text_font_size="13px", background_fill_color="white", background_fill_alpha=0.8, padding=3)
        plot.add_layout(self.status)
        plot.on_event(events.Tap, self._click)
        plot.on_event(events.PanStart, self._grab)
        plot.on_event(events.Pan, self._drag)
        return plot

    @staticmethod
    def _hover(renderer: Any) -> Any:
        tips = [("point", "@place"), ("alpha", "@alpha{0.0000}"), ("score", "@score{0.000}")]
        return models.HoverTool(renderers=[renderer], tooltips=tips, limit=1)

    def _alpha_plot(self) -> Any:
        self.bars = plot = _plot(
            title="Each point's alpha", frame_width=440, frame_height=170, x_range=(0, 1), y_range=(0, 1)
        )
        plot.min_border_left = 60
        plot.add_tools(self._hover(plot.vbar("place", 0.8, "alpha", source=self.marks, color="colour")))
        self.ceiling = Span(dimension="width", line_color=ALARM, line_dash="dashed", line_width=1.5)
        self.ceiling_name = Label(x=6, x_units="screen", y=0, text="C", text_color=ALARM, text_font_size="13px")
        plot.add_layout(self.ceiling)
        plot.add_layout(self.ceiling_name)
        return plot

    def _lift_plot(self) -> Any:
        title = "Lifted by the kernel, where the boundary is a flat plane"
        self.space = plot = _plot(
            title=title, frame_width=440, frame_height=335, x_range=(-1.5, 1.5), y_range=(-1.2, 1.2)
        )
        plot.axis.visible, plot.min_border_left = False, 60
        plot.line("x", "y", source=self.sheet, color="#cbd2d9", line_width=0.7)
        plot.patch("x", "y", source=self.plane, color=MUTED, fill_alpha=0.2, line_color=INK)
        plot.segment("x", "foot", "x", "y", source=self.lifted, color="colour", alpha=0.25)
        plot.scatter("x", "y", "size", source=self.lifted, color="colour", line_color="ring", alpha="opacity")
        return plot

    def _load(self) -> None:
        scene = list(self.scenes.values())[self.preset.active]
        self.points, self.labels, self.held = scene.points.copy(), scene.labels, None
        self.reach = max(3.2, 1.08 * float(np.abs(scene.points).max()))
        for span, axis, name in zip((self.main.x_range, self.main.y_range), self.main.axis, scene.axes, strict=True):
            span.update(start=-self.reach, end=self.reach)
            axis.axis_label = models.PlainText(text=name)
        self.kernel.active = list(_KERNELS).index(scene.kernel)
        self.C.value, self.gamma.value = math.log10(scene.C), math.log10(scene.gamma)
        self.hint.text, self.brush.labels = scene.hint, [f"add {name}" for name in scene.classes]
        self.brush.visible = self.turn.visible = self.space.visible = scene.labels is not None
        self.epsilon.visible = scene.labels is None
        self._changed()

    def _nearest(self, event: Any) -> int | None:
        distances = np.hypot(*(self.points - [event.x, event.y]).T) * _PIXELS / (2 * self.reach)
        return int(distances.argmin()) if distances.min(initial=np.inf) <= _GRAB else None

    def _click(self, event: Any) -> None:
        if (at := self._nearest(event)) is not None:
            self.points = np.delete(self.points, at, axis=0)
            self.labels = None if self.labels is None else np.delete(self.labels, at)
        elif max(abs(event.x), abs(event.y)) <= self.reach and len(self.points) < MOST_POINTS:
            self.points = np.vstack([self.points, [event.x, event.y]])
            self.labels = None if self.labels is None else np.append(self.labels, self.brush.active)
        self.held = None
        self._changed()

    def _grab(self, event: Any) -> None:
        self.held = self._nearest(event)

    def _drag(self, event: Any) -> None:
        if self.held is not None:
            self.points[self.held] = np.clip([event.x, event.y], -self.reach, self.reach)
            self._changed()

    def _changed(self) -> None:
        if not self.waiting:
            self.waiting = True
            pause = max(0.0, self.drawn_at + _BREATH - time.monotonic())
            self.document.add_timeout_callback(self._redraw, math.ceil(1000 * pause))

    def _redraw(self) -> None:
        self.waiting, C, kernel = False, 10**self.C.value, list(_KERNELS)[self.kernel.active]
        settings = {"kernel": kernel, "C": C, "gamma": 10**self.gamma.value}
        frame = fit_frame(self.points, self.labels, self.reach, self.epsilon.value, **settings)
        self._show(frame, C)
        self.gamma.disabled = kernel == "linear"
        self.drawn_at = time.monotonic()

    def _show(self, frame: Frame, C: float) -> None:
        count, alpha = len(self.points), frame.alpha
        labels = np.zeros(count, np.int64) if self.labels is None else self.labels
        standing = (alpha > 0).astype(np.int64) + (alpha >= C * (1 - 1e-9))
        sizes, widths = np.array([[8.0, 13.0, 11.0], [0.5, 2.0, 2.0]])[:, standing] * (1 if count < 200 else 0.7)
        style = {"colour": [colour_of(label) for label in labels.tolist()], "ring": [_RINGS[each] for each in standing]}
        x, y = np.ascontiguousarray(self.points.T)
        facts = {"place": np.arange(1.0, count + 1), "alpha": np.ascontiguousarray(alpha), "score": frame.scores}
        self.marks.data = {"x": x.copy(), "y": y.copy(), "size": sizes.copy(), "width": widths.copy(), **facts, **style}
        self.field.data = {"image": [frame.field.astype(np.float32)], "corner": [-self.reach], "side": [2 * self.reach]}
        self.boundary.data, self.margins.data = frame.boundary, frame.margins
        self.bars.x_range.end = count + 1
        self.bars.y_range.end = 1.15 * (C if 5 * (top := alpha.max(initial=0)) > C or not top else top)
        self.ceiling.location = self.ceiling_name.y = C
        if self.labels is not None:
            tops, feet, self.sheet.data, self.plane.data = lift(
                self.points, frame, self.reach, math.radians(self.turn.value)
            )
            places = {"x": tops[:, 0].copy(), "y": tops[:, 1].copy(), "foot": feet[:, 1].copy(), "size": 0.7 * sizes}
            self.lifted.data = places | style | {"opacity": np.where(frame.scores < 0, 0.6, 1.0)}
        self.status.text = frame.status
