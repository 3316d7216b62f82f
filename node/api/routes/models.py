"""Models: where they came from, their bytes, and the audit."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Response

from node import views
from node.api.routes.parameters import TOKEN_OPTIONAL, Server, Trusted, problems, unauthorised
from node.audit.report import Report
from node.errors import ConfigError
from node.export.model import Exporter
from node.views.lineage import model_named
from p2p.errors import BlockMissingError

router = APIRouter(tags=["models"], responses=problems(404))

ModelCid = Annotated[str, Path(pattern="^(bafyrei[a-h][a-z2-7]{51}|BAFYREI[A-H][A-Z2-7]{51})$")]


class FileResponse(Response):
    media_type = "application/octet-stream"


async def _require_token(trusted: Trusted) -> None:
    if not trusted:
        raise unauthorised("a model is behind the federation's key")


@router.get("/models/{cid}/provenance")
async def provenance(server: Server, cid: ModelCid) -> views.Provenance:
    return views.provenance(server.ledger, cid)


@router.get(
    "/models/{cid}/file",
    dependencies=[Depends(_require_token)],
    response_class=FileResponse,
    responses=problems(401),
)
async def download(server: Server, cid: ModelCid) -> FileResponse:
    """The state dict as safetensors, just as `fedledger export` writes it."""
    ledger, record = server.ledger, model_named(server.ledger, cid)
    try:
        await asyncio.to_thread(asyncio.run, server.gather(ledger))
        exporter = await asyncio.to_thread(
            lambda: Exporter(ledger, server.home, server.open_store())
        )
        data = await asyncio.to_thread(asyncio.run, exporter.model_file(record))
    except (BlockMissingError, ConfigError) as error:
        raise HTTPException(404, str(error)) from None
    name = f'attachment; filename="round-{record.round}.safetensors"'
    return FileResponse(data, headers={"Content-Disposition": name})


@router.get("/audit", responses=problems(401), openapi_extra=TOKEN_OPTIONAL)
async def audit(server: Server, trusted: Trusted) -> Report:
    """As `fedledger audit --no-scores`. Without the token, only what needs no key."""
    return await server.audit(with_key=trusted)
