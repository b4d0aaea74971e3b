"""Drop vectors that were computed before colour profiles were applied. The next extraction fills them in."""

from colpo_core.ingestion.rows import Contents, columns
from colpo_core.store.catalog import descriptions, find_dataset
from colpo_core.store.ledger import Ledger
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import Workspace


def drop_stale_features(workspace: Workspace, contents: Contents) -> None:
    """Vectors of a photo with a profile are sound only if some dataset has it catalogued as `recoloured`."""
    if not (stale := set(contents.recoloured)):
        return
    from colpo_core.store.rewriting import drop_images  # which most ingests need not wait for

    for name in descriptions(workspace):
        rows = columns(find_dataset(workspace, name, [IMAGES]), IMAGES, "image_id", "recoloured")
        stale -= {image_id for image_id, recoloured in rows if recoloured}
    for ledger in Ledger.all(workspace, "feature_set") if stale else ():
        drop_images(ledger, stale)
