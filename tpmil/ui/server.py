"""What the app adds to Streamlit's server: its workspace, its routes and its access check."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tpmil.ui import routes
from tpmil.ui.access import LoopbackOnly
from tpmil.workspace.workspace import workspace

STATIC = Path(__file__).parent / "static"

ROUTES = [
    Route("/api/{key}/tiles/{level:int}/{column:int}_{row:int}.jpg", routes.tile),
    Route("/api/{key}/thumbnail.jpg", routes.thumbnail),
    Route("/api/{key}/patches/{index:int}.jpg", routes.patch),
    Route("/api/{key}/map", routes.patch_map),
    Mount("/api/static", StaticFiles(directory=STATIC)),
]
MIDDLEWARE = [Middleware(LoopbackOnly)]


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    workspace()
    try:
        yield
    finally:
        workspace().close()
