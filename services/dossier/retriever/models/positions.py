"""DeBERTa projects its table of relative positions in every layer for every batch, though the table never changes.

For a sentence and a claim that is as much work as the words are, so it is done once.
"""

import torch
from transformers.models.deberta_v2.modeling_deberta_v2 import DebertaV2Encoder


def project_positions_once(model: torch.nn.Module) -> None:
    """For a model that is in its place and will not be trained. Only DeBERTa gains by it."""
    for encoder in model.requires_grad_(False).modules():
        if isinstance(encoder, DebertaV2Encoder) and (table := encoder.get_rel_embedding()) is not None:
            encoder.get_rel_embedding = lambda table=table: table
            for attention in (layer.attention.self for layer in encoder.layer):
                for projection in (attention.query_proj, attention.key_proj) if attention.share_att_key else ():
                    _remember(projection, table.unsqueeze(0))


def _remember(projection: torch.nn.Module, table: torch.Tensor) -> None:
    project, projected = projection.forward, projection(table)

    def forward(states: torch.Tensor) -> torch.Tensor:
        is_table = states.data_ptr() == table.data_ptr() and states.shape == table.shape
        return projected if is_table else project(states)

    projection.forward = forward
