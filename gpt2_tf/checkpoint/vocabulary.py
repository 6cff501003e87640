"""A folder's vocabulary files, in OpenAI's or transformers' names, to and from an `Encoder`."""

import json
from pathlib import Path
from typing import Any

from gpt2_tf.checkpoint.files import GET_AGAIN, brief, check_settings, fault, present, read_json, read_text, write_json
from gpt2_tf.checkpoint.find import CONFIG
from gpt2_tf.encoder import BYTE_SYMBOLS, END_OF_TEXT, Encoder

OPENAI_PAIR = ("encoder.json", "vocab.bpe")
TRANSFORMERS_PAIR = ("vocab.json", "merges.txt")
TOKENIZER = "tokenizer.json"
_ADDED, _SPECIAL, _OPTIONS = SIDE_FILES = ("added_tokens.json", "special_tokens_map.json", "tokenizer_config.json")

_SAME_MODEL = "use vocabulary files that were saved together"
_SUPPORTED_OPTIONS: dict[str, tuple[object, ...]] = dict.fromkeys(
    ("add_prefix_space", "add_bos_token", "add_eos_token", "do_lower_case"), (False, None)
)
_SUPPORTED_TOKENIZER: dict[str, tuple[object, ...]] = {
    "normalizer": (None,),
    "pre_tokenizer.type": ("ByteLevel",),
    "pre_tokenizer.add_prefix_space": (False,),
    "pre_tokenizer.use_regex": (True,),
    "model.type": ("BPE",),
    "model.dropout": (None, 0),
    "model.continuing_subword_prefix": (None, ""),
    "model.end_of_word_suffix": (None, ""),
    "model.ignore_merges": (False,),
    "post_processor.special_tokens": ({}, None),
}

Merges = list[tuple[str, str]]


def files_in(folder: Path) -> tuple[Path, Path]:
    """Where the folder keeps, or should keep, its tokens and its merges."""
    openai, single, transformers = (
        (folder / tokens, folder / merges) for tokens, merges in (OPENAI_PAIR, (TOKENIZER,) * 2, TRANSFORMERS_PAIR)
    )
    options = [openai, single, transformers]
    whole = [pair for pair in options if all(map(present, pair))]
    begun = [pair for pair in options if any(map(present, pair))]
    return (whole or begun or [transformers if present(folder / CONFIG) else openai])[0]


def read(folder: Path, tokens_file: Path, merges_file: Path) -> Encoder:
    """The encoder of these two files, with the tokens that the side files in `folder` add."""
    side = {name: read_json(folder / name) if present(folder / name) else {} for name in SIDE_FILES}
    check_settings(folder / _OPTIONS, side[_OPTIONS], _SUPPORTED_OPTIONS)
    if tokens_file.name == TOKENIZER:
        tokens, merges, listed = _read_tokenizer(tokens_file)
    else:
        tokens, merges, listed = read_json(tokens_file), _read_merges(merges_file), []

    entries = [(tokens_file, entry) for entry in listed]
    entries += [(folder / _ADDED, {"content": text, "id": id_}) for text, id_ in side[_ADDED].items()]
    for key, entry in _part(folder / _OPTIONS, side[_OPTIONS], "added_tokens_decoder", {}).items():
        id_ = int(key) if key.isdecimal() and len(key) < 10 else key
        entries.append((folder / _OPTIONS, entry | {"id": id_} if isinstance(entry, dict) else entry))
    added = [_add_token(path, entry, tokens) for path, entry in entries]
    roles = side[_OPTIONS] | side[_SPECIAL]
    special = [entry["content"] for _, entry in entries if entry.get("special")]
    special += [text for role, value in roles.items() if role.endswith(("_token", "_tokens")) for text in _texts(value)]
    end_markers = [*_texts(roles.get("eos_token")), *_configured_end(folder, tokens, special)]
    end_marker = next((text for text in end_markers if text in tokens), END_OF_TEXT)

    _check_tokens(tokens_file, tokens)
    _check_merges(tokens_file, tokens, merges_file, merges, {*added, *special, END_OF_TEXT})
    return Encoder(tokens, merges, added, special, end_marker)


def write(folder: Path, encoder: Encoder, names: tuple[str, str]) -> None:
    """Writes the pair `names`, and tokenizer_config.json if that pair cannot say everything."""
    (folder / names[0]).write_bytes(json.dumps(encoder.encoder).encode())
    lines = ["#version: 0.2", *map(" ".join, encoder.merges), ""]
    (folder / names[1]).write_bytes("\n".join(lines).encode())
    whole_tokens = encoder.added_tokens | encoder.special_tokens
    if names == TRANSFORMERS_PAIR or whole_tokens.keys() - {END_OF_TEXT}:
        end_marker = None if encoder.end_of_text is None else encoder.decoder[encoder.end_of_text]
        added = {
            id_: {"content": text, "special": text in encoder.special_tokens, "normalized": False}
            for text, id_ in whole_tokens.items()
        }
        config = {"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": dict(sorted(added.items()))}
        write_json(folder / _OPTIONS, config | dict.fromkeys(("bos_token", "eos_token", "unk_token"), end_marker))


def _read_merges(path: Path) -> Merges:
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    # Only the first line can be a header: merges too may start with "#".
    if lines and lines[0][1].lstrip().startswith("#version"):
        del lines[0]
    return [_pair(path, f"line {number}", line) for number, line in lines]


def _pair(path: Path, where: str, merge: object) -> tuple[str, str]:
    match merge.split() if isinstance(merge, str) else merge:
        case [str(left), str(right)]:
            return left, right
    raise fault(path, f"has {brief(merge)} as {where}, which is not two tokens; {GET_AGAIN}")


def _read_tokenizer(path: Path) -> tuple[dict[str, Any], Merges, list[Any]]:
    tokenizer = read_json(path)
    model = _part(path, tokenizer, "model", {})
    settings = {"normalizer": tokenizer.get("normalizer"), "pre_tokenizer.type": None}
    for name in ("pre_tokenizer", "model", "post_processor"):
        settings |= {f"{name}.{key}": value for key, value in _part(path, tokenizer, name, {}).items()}
    check_settings(path, settings, _SUPPORTED_TOKENIZER)
    merges = [_pair(path, f"merge {number}", merge) for number, merge in enumerate(_part(path, model, "merges", []), 1)]
    return _part(path, model, "vocab", {}), merges, _part(path, tokenizer, "added_tokens", [])


def _part(path: Path, parent: dict[str, Any], key: str, empty: object) -> Any:
    value = parent.get(key) or empty
    if type(value) is not type(empty):
        raise fault(path, f"has {brief(value)} as its {key}, which is not what a GPT-2 tokenizer holds; {GET_AGAIN}")
    return value


def _texts(value: object) -> list[str]:
    """The tokens in a role such as `eos_token`: a string or an entry with content, or a list of those."""
    items = value if isinstance(value, list) else [value]
    texts = [item.get("content") if isinstance(item, dict) else item for item in items]
    return [text for text in texts if isinstance(text, str)]


def _configured_end(folder: Path, tokens: dict[str, Any], special: list[str]) -> list[str]:
    """The special token that config.json ends with. Any other id there is a default left from OpenAI's vocabulary."""
    id_ = read_json(folder / CONFIG).get("eos_token_id") if present(folder / CONFIG) else None
    return [text for text in special if tokens.get(text) == id_]


def _add_token(path: Path, entry: Any, tokens: dict[str, Any]) -> str:
    match entry:
        case {"content": str(text), "id": int(id_)}:
            options = ("lstrip", "rstrip", "single_word")
            for option in filter(entry.get, options):
                cause = f"sets {option} for the token {brief(text)}, which is not supported"
                raise fault(path, f"{cause}; set it to false to match the token exactly as it is written")
            if tokens.setdefault(text, id_) != id_:
                raise fault(path, f"gives {brief(text)} the id {id_}, but it has {brief(tokens[text])}; {_SAME_MODEL}")
            return text
    raise fault(
        path, f"has the added token {brief(entry)}, which needs text as content and a number as id; {GET_AGAIN}"
    )


def _check_tokens(path: Path, tokens: dict[str, Any]) -> None:
    unused = set(range(len(tokens)))
    for token, id_ in tokens.items():
        if type(id_) is not int or id_ not in unused:
            cause = (
                f"gives {brief(token)} the id {brief(id_)}, but its {len(tokens)} tokens must use each id from 0 once"
            )
            raise fault(path, f"{cause}; {GET_AGAIN}")
        unused.remove(id_)
    text = "".join(tokens)
    if "" in tokens or text.encode(errors="replace").decode() != text:
        raise fault(path, f"has a token that is empty or holds a lone surrogate; {GET_AGAIN}")
    for byte, symbol in enumerate(BYTE_SYMBOLS):
        if symbol not in tokens:
            cause = f"has no token for the byte {byte:#04x}, so it is not a byte-level vocabulary like GPT-2's"
            raise fault(path, f"{cause}; {GET_AGAIN}, and keep it as UTF-8")


def _check_merges(tokens_file: Path, tokens: dict[str, int], path: Path, merges: Merges, markers: set[str]) -> None:
    made = set(BYTE_SYMBOLS)
    for left, right in merges:
        made.add(joined := left + right)
        if not (left in tokens and right in tokens and joined in tokens):
            cause = f"merges {brief(left)} and {brief(right)}, but {tokens_file.name} lacks one of them or their result"
            raise fault(path, f"{cause}; {_SAME_MODEL}")
    # A token that no merge makes is a marker such as <pad>, unless it is two tokens joined: then its merge was lost.
    lengths = set(map(len, made))
    for token in sorted(tokens.keys() - made - markers, key=tokens.__getitem__):
        if any(len(token) - cut in lengths and token[:cut] in made and token[cut:] in made for cut in lengths):
            cause = f"has no merge for {brief(token)} of {tokens_file.name}, so it is cut off or another model's"
            raise fault(path, f"{cause}; {_SAME_MODEL}")
