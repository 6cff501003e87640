"""The four models that OpenAI published, and what is known of their files."""

import dataclasses

from gpt2_tf.hparams import HParams

PREFIX = "model.ckpt"
INDEX = f"{PREFIX}.index"
DATA = f"{PREFIX}.data-00000-of-00001"
VOCABULARY_SHA256 = {
    "encoder.json": "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
    "vocab.bpe": "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5",
}


@dataclasses.dataclass(frozen=True)
class Size:
    repository: str  # The Hub's copy of the same numbers.
    hparams: HParams
    data_bytes: int
    sha256: dict[str, str]
    attested_for: tuple[str, ...]  # The sources that are known to give files with these hashes.


SIZES = {
    "124M": Size(
        repository="openai-community/gpt2",
        hparams=HParams(n_vocab=50257, n_ctx=1024, n_embd=768, n_head=12, n_layer=12),
        data_bytes=497_759_232,
        sha256={
            INDEX: "71916f763f9746f9b2a06b12d91996cf1084ae008d0424543d39391c5f2dc687",
            DATA: "2060c885360cc0cf41d7a6dbc4d24b5127aae20260c8b5ae521b5a6578407118",
        },
        attested_for=("hub", "openai"),
    ),
    "355M": Size(
        repository="openai-community/gpt2-medium",
        hparams=HParams(n_vocab=50257, n_ctx=1024, n_embd=1024, n_head=16, n_layer=24),
        data_bytes=1_419_292_672,
        sha256={
            INDEX: "4490e7b1f5ec0abfc1e111fcd27cdda7cb280c597ba0a885c364134e62ce43aa",
            DATA: "22b4212602a087d1cdeec3509648f4d7b1f181eaa33ce0f3c688fbfb732d622f",
        },
        attested_for=("hub", "openai"),
    ),
    # Rebuilt from the Hub's weights; not compared with a copy of OpenAI's files.
    "774M": Size(
        repository="openai-community/gpt2-large",
        hparams=HParams(n_vocab=50257, n_ctx=1024, n_embd=1280, n_head=20, n_layer=36),
        data_bytes=3_096_120_320,
        sha256={
            INDEX: "24556e1b871fb2a9c2950304821c3409534e63437ee9c493313c8fb5817c57b2",
            DATA: "3850e29772cde9616c05fbf1b84bace7eb17f2a389e88b9684bb4907c775068b",
        },
        attested_for=("hub",),
    ),
    # From one copy of OpenAI's index; not rebuilt from the Hub's weights.
    "1558M": Size(
        repository="openai-community/gpt2-xl",
        hparams=HParams(n_vocab=50257, n_ctx=1024, n_embd=1600, n_head=25, n_layer=48),
        data_bytes=6_230_444_800,
        sha256={
            INDEX: "3a968cd212647a6007ddf7d6c9f52c9b158d0e9aabc9206390709c37d4175e5e",
        },
        attested_for=("openai",),
    ),
}
_OTHER_NAMES = {"117M": "124M", "345M": "355M"}


def size_named(name: str) -> str | None:
    """The key in `SIZES` for a size, its old name, or its Hub id with or without the owner."""
    for key, size in SIZES.items():
        if _OTHER_NAMES.get(name.upper(), name.upper()) == key or name in (
            size.repository,
            size.repository.partition("/")[2],
        ):
            return key
    return None


def size_with(dimensions: dict[str, int]) -> Size | None:
    """The size that has all of these hyperparameters."""
    return next((size for size in SIZES.values() if dimensions.items() <= size.hparams.values().items()), None)
