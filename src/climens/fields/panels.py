"""Old spellings of the names in `staging`."""

from climens.fields import staging
from climens.fields.staging import blank_array as blank_panel
from climens.fields.staging import stage, tiles

Panel, MemoryPanel, ScratchPanel = staging.BlockArray, staging.MemoryArray, staging.ScratchArray
__all__ = ["MemoryPanel", "Panel", "ScratchPanel", "blank_panel", "stage", "tiles"]
