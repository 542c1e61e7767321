"""Converts SmolLM2 or a gpt-oss to the GGUF file that llama.cpp serves: `python to_gguf.py NAME_OR_FOLDER OUTPUT`."""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    rope = config.get("rope_parameters", config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if config["model_type"] == "gpt_oss":
        writer.add_key_length(config["head_dim"])
        writer.add_value_length(config["head_dim"])
        writer.add_sliding_window(config["sliding_window"])
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["intermediate_size"])
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])


def add_tokenizer(writer, folder, splitting):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def interleave_rotary_halves(weight, heads):
    """transformers rotates the two halves of a head against each other, and llama.cpp neighbouring pairs."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def add_llama_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith("q_proj.weight"):
            weight = interleave_rotary_halves(weight, config["num_attention_heads"])
        if name.endswith("k_proj.weight"):
            weight = interleave_rotary_halves(weight, config["num_key_value_heads"])
        weight = weight.float() if weight.ndim == 1 else weight.half()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())


def gpt_oss_weights(folder):
    """transformers keeps each expert's matrices transposed, with the gate's and the up projection's rows in turn."""
    for name, weight in load_file(folder / "model.safetensors").items():
        if ".experts." in name:
            is_bias = name.endswith("_bias")
            name, weight = (name.replace("_bias", ".bias"), weight) if is_bias else (f"{name}.weight", weight.mT)
        if "gate_up_proj" in name:
            yield name.replace("gate_up", "gate"), weight[:, ::2]
            yield name.replace("gate_up", "up"), weight[:, 1::2]
        else:
            yield name.replace("sinks", "sinks.weight"), weight


def add_gpt_oss_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT_OSS, config["num_hidden_layers"])
    for name, weight in gpt_oss_weights(folder):
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), weight.float().contiguous().numpy())


def main(model, output):
    files = ["config.json", "tokenizer*.json", "model.safetensors"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))
    config = json.loads((folder / "config.json").read_text())
    architecture, splitting, add_weights = {
        "llama": ("llama", "smollm", add_llama_weights),
        "gpt_oss": ("gpt-oss", "gpt-4o", add_gpt_oss_weights),
    }[config["model_type"]]
    writer = gguf.GGUFWriter(f"{output}.part", architecture)
    add_shape(writer, config)
    add_tokenizer(writer, folder, splitting)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path(f"{output}.part").rename(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
