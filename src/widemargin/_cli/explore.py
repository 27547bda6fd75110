"""Open a live page on which you add, drag and delete points, change the kernel, C and gamma, and watch the boundary,
the margins and each alpha follow. It is served to this computer only, and works offline. Ctrl-C stops it."""

import argparse
import contextlib

from widemargin._cli.common import add_names, add_reading_options, loading, read_file, tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="a table to start from, besides the presets")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict (default: the last)")
    add_names(parser, "--columns", "the features (default: every other column of numbers, projected to fit the page)")
    parser.add_argument("--classes", nargs=2, default=[], metavar="LABEL", help="(default: the two commonest)")
    parser.add_argument("--port", type=int, default=0, help="(default: any that is free)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    if not 0 <= options.port < 2**16:
        raise ValueError(f"--port must be from 0 to 65535. Got {options.port}.")
    if not options.file and (options.target or options.columns or options.classes):
        raise ValueError("--target, --columns and --classes need a FILE.")
    with loading():
        import threading
        import webbrowser

        from widemargin._insight.explorer.scenes import from_table
        from widemargin._insight.explorer.server import serve

    def ready(address: str) -> None:
        print(address, flush=True)
        tell("The explorer is running. Press Ctrl-C to stop it.")
        if not options.no_browser:  # some launchers return only when the browser closes
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    scene = options.file and from_table(read_file(options), options.target, options.columns, options.classes, tell)
    with contextlib.suppress(KeyboardInterrupt):
        serve(scene, options.port, ready)
