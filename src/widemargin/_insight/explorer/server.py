"""Serve the explorer to this computer alone. Bokeh's scripts come from the server, so it works offline."""

import asyncio
import gc
import logging
from collections.abc import Callable

from bokeh.document import Document
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets

from widemargin._insight.explorer.frame import fit_frame
from widemargin._insight.explorer.page import Explorer
from widemargin._insight.explorer.scenes import Scene, presets

_LOOPBACK = "127.0.0.1"


async def _serve(scenes: dict[str, Scene], port: int, ready: Callable[[str], None]) -> None:
    def open_page(document: Document) -> None:
        Explorer(document, scenes)

    try:
        sockets = bind_sockets(port, _LOOPBACK)
    except OSError as error:
        raise ValueError(
            f"Port {port} cannot be used: {error.strerror}. Leave out --port to take a free one."
        ) from None
    port = sockets[0].getsockname()[1]
    # The points travel only over the websocket, which pages from anywhere else may not open.
    origins = [f"{host}:{port}" for host in (_LOOPBACK, "localhost")]
    application = BokehTornado({"/": open_page}, extra_websocket_origins=origins)
    application.initialize(IOLoop.current())
    HTTPServer(application).add_sockets(sockets)
    application.start()
    ready(f"http://{origins[0]}/")
    await asyncio.Event().wait()


def serve(own: Scene | None, port: int, ready: Callable[[str], None]) -> None:
    """Serve until interrupted. ``ready`` is given the address. Port 0 takes any that is free."""
    logging.basicConfig(level=logging.ERROR)  # Bokeh would otherwise keep its errors to itself
    scenes = ({"your data": own} if own else {}) | presets()
    for scene in scenes.values():  # compiles the solver now, rather than during the first drag
        fit_frame(scene.points, scene.labels, 3.0, 0.1, kernel=scene.kernel)
    gc.freeze()  # a full collection over the loaded libraries would stall a redraw
    asyncio.run(_serve(scenes, port, ready))
