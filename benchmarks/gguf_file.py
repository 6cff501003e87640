"""GPT-2 in llama.cpp's file format. llama-cpp-python does not ship that project's converter."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy


def write(source: Path, target: Path, quantised: bool) -> None:
    """Writes transformers' folder `source` in float32 or Q8_0, with no vocabulary, since benchmarks pass ids."""
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for key, tensor in safetensors.numpy.load_file(source / "model.safetensors").items():
        if key.endswith(".attn.bias"):  # a mask
            continue
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        assert name is not None, key
        is_matrix = tensor.ndim == 2 and key != "wpe.weight"
        kind = gguf.GGMLQuantizationType.Q8_0 if quantised and is_matrix else gguf.GGMLQuantizationType.F32
        rows = np.ascontiguousarray(tensor.T if key.startswith("h.") else tensor)  # [out, in]
        writer.add_tensor(name, gguf.quantize(rows, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
