from unittest.mock import patch

import torch
from transformers import DebertaV2Config, DebertaV2Model

from dossier.retriever.models.positions import project_positions_once


def test_deberta_gives_the_same_result_for_less_work():
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    as_in_v3 = {"relative_attention": True, "share_att_key": True, "norm_rel_ebd": "layer_norm"}
    config = DebertaV2Config(**sizes, **as_in_v3, num_hidden_layers=2, position_buckets=8, pos_att_type=["p2c", "c2p"])
    model = DebertaV2Model(config).eval()
    # The second text has the shape of the table.
    batches = [torch.randint(50, shape) for shape in ((3, 5), (1, 16))]

    def run():
        with torch.inference_mode(), patch("torch.nn.functional.linear", wraps=torch.nn.functional.linear) as linear:
            return [model(batch).last_hidden_state for batch in batches], linear.call_count

    before, work_before = run()
    project_positions_once(model)
    after, work_after = run()
    torch.testing.assert_close(after, before)
    assert work_after < work_before
