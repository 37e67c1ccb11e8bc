"""The HTTP routes, to mount in a Starlette or FastAPI application of your own. docs/http.md describes them."""

from midturn.surfaces.web.access import Access
from midturn.surfaces.web.apps import api

__all__ = ["Access", "api"]
