"""Download a size of GPT-2 and convert it for each peer. What is converted already is kept."""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import platformdirs

from gpt2_tf.checkpoint.official import SIZES

PEER_MODELS = platformdirs.user_cache_path("gpt2-tf-benchmarks")
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
PEERS = ("openvino", "ctranslate2", "llama.cpp")
_HUB_FILES = ["config.json", "generation_config.json", "model.safetensors", "merges.txt", "vocab.json", "tokenizer*"]


def _openvino(source: Path, target: Path, python: str, weights: str) -> None:
    export = [python, "-m", "optimum.commands.optimum_cli", "export", "openvino", "--model", str(source)]
    subprocess.run([*export, "--task", "text-generation-with-past", "--weight-format", weights, target], check=True)


def _ctranslate2(source: Path, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter  # type: ignore[import-untyped]

    TransformersConverter(str(source)).convert(str(target))


def _llama(source: Path, target: Path, quantised: bool) -> None:
    from benchmarks import gguf_file

    gguf_file.write(source, target, quantised)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=SIZES, default="124M")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="besides transformers")
    parser.add_argument("--optimum-python", default=sys.executable, help="the python that has optimum-intel")
    parser.add_argument("--peer-models", type=Path, default=PEER_MODELS, help="default: %(default)s")
    flags = parser.parse_args()
    os.environ.update(NO_TELEMETRY)

    folder = flags.peer_models / flags.model
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "transformers"
    if not source.exists():
        source.unlink(missing_ok=True)  # a link into a cache that has been cleared
        source.symlink_to(huggingface_hub.snapshot_download(SIZES[flags.model].repository, allow_patterns=_HUB_FILES))
    conversions = [
        ("openvino", "openvino-float32", functools.partial(_openvino, python=flags.optimum_python, weights="fp32")),
        ("openvino", "openvino-int8", functools.partial(_openvino, python=flags.optimum_python, weights="int8")),
        ("ctranslate2", "ctranslate2", functools.partial(_ctranslate2)),
        ("llama.cpp", "llama-float32.gguf", functools.partial(_llama, quantised=False)),
        ("llama.cpp", "llama-int8.gguf", functools.partial(_llama, quantised=True)),
    ]
    for peer, name, convert in conversions:
        if peer in flags.peers and not (folder / name).exists():
            with tempfile.TemporaryDirectory(dir=folder) as work:
                convert(source, Path(work, name))
                Path(work, name).rename(folder / name)
    print(folder)


if __name__ == "__main__":
    main()
