"""An in-process model whose weights may have to make room for another's."""

from jitmem.config import ModelSettings
from jitmem.models.local.engine import Engine
from jitmem.models.local.model import LocalModel
from jitmem.models.swapping import LoadedEngines
from jitmem.types import Reply, Request


class SwappedModel(LocalModel):
    """Each call waits until its engine may be among those that are loaded."""

    def __init__(self, engine: Engine, settings: ModelSettings, loaded: LoadedEngines) -> None:
        super().__init__(engine, settings)
        self._loaded = loaded

    async def complete(self, request: Request) -> Reply:
        async with self._loaded.holding(self.engine):
            return await super().complete(request)
