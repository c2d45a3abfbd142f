"""What the app adds to Streamlit's server: its queues, its routes and its access check."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import torch
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tpmil.slides.readers import tiff
from tpmil.ui.regions import routes as regions
from tpmil.ui.server import routes
from tpmil.ui.server.access import Gate, token
from tpmil.ui.server.welcome import greet
from tpmil.ui.shared import markup
from tpmil.ui.shared.download import serve_download
from tpmil.ui.state.demo import FIRST_SLIDE
from tpmil.ui.state.history import history
from tpmil.ui.state.library import started_with
from tpmil.ui.state.queues import queues
from tpmil.ui.state.trainings import trainings


class _BrowserFiles(StaticFiles):
    """The scripts and markup that lie in each page's folder, without the Python beside them."""

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        return super().lookup_path(path) if path.endswith((".js", ".html")) else ("", None)


ROUTES = [
    Route("/api/jobs/{key}", routes.job),
    Route("/api/downloads/{key}", serve_download),
    Route("/api/{key}/tiles/{level:int}/{column:int}_{row:int}.jpg", routes.tile),
    Route("/api/{key}/thumbnail.jpg", routes.thumbnail),
    Route("/api/{key}/patches/{index:int}.jpg", routes.patch),
    Route("/api/{key}/map", routes.patch_map),
    *regions.ROUTES,
    Mount("/api/static/plotly", StaticFiles(packages=[("plotly", "package_data")])),
    Mount("/api/static", _BrowserFiles(directory=markup.FOLDER)),
]
MIDDLEWARE = [Middleware(Gate, token())]


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    # The server's own sums are small, and a team of threads stalls when a worker has the cores.
    torch.set_num_threads(1)
    # A dozen slides stay open here, and a browser keeps the tiles that it has been sent.
    tiff.CACHE_BYTES = 8 * 2**20
    with suppress(OSError):  # On a full disk the app must start, to say so on its pages.
        queues().prepare_demo(history().default_project, FIRST_SLIDE)
    trainings()  # Those that were under way go on.
    greet(token(), started_with())
    try:
        yield
    finally:
        trainings().close()
        queues().close()
