"""Measure how gpt2-tf's time and memory grow with the work, and how soon it starts. Prints Markdown."""

import argparse
import contextlib
import json
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import flags as shared
from benchmarks.commands import Run, run_generate, run_python
from benchmarks.contestants.base import Setup
from benchmarks.corpus import Corpus
from benchmarks.markdown import spread, table
from benchmarks.turns import Turn, take_turn
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, Job
from gpt2_tf.checkpoint import load_encoder

TINY = Path(__file__).parent.parent / "checkpoints" / "tiny"
STREAM_TOKENS = 1536  # enough for the stream to get its fused steps and its drafter
Rows = Iterator[tuple[str, str]]


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:.2f} GB"


@contextlib.contextmanager
def _fresh_process(model: str) -> Iterator[tuple[Callable[[Job], Turn], Worker]]:
    with contextlib.closing(Worker()) as worker:
        yield lambda job: worker.call(take_turn, "ours", Setup(model, "float32", "", Path(), 0), job), worker


def many_prompts(flags: argparse.Namespace, corpus: Corpus) -> Rows:
    """Start-up is the time to the first result, plus later compiling, which the run of 200 prompts reveals."""
    words, chance, new_tokens = flags.text.read_text(encoding="utf-8-sig").split(), random.Random(flags.seed), 16
    runs: dict[int, list[Run]] = {200: [], 1_000: [], 10_000: []}
    prompts = []
    for _ in range(max(runs)):
        start = chance.randrange(len(words))
        # The tiny model's window is 64 tokens, and a token is often a single byte.
        prompt = " ".join(words[start : start + 10]).encode()[: chance.randint(4, 40)].decode(errors="ignore")
        prompts.append(json.dumps({"prompt": prompt}) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "prompts.jsonl")
        for _ in range(flags.rounds):
            for count, done in runs.items():
                file.write_text("".join(prompts[:count]))
                done.append(run := run_generate(TINY, new_tokens, "--input", file, "--json"))
                if run.lines != count:
                    raise SystemExit(f"gpt2-tf generate answered {count} prompts with {run.lines} lines")
    for count, done in runs.items():
        peak = _gigabytes(max(run.peak_bytes for run in done))
        yield f"tiny model, {count:,} prompts from a file", f"{spread([run.seconds for run in done], '.1f')} s, {peak}"
    few, some, many = (
        statistics.median(run.seconds - run.first_output_seconds for run in done) for done in runs.values()
    )
    start_up = few - 200 * (some - few) / 800
    yield "10,000 over 1,000, net of start-up", f"{(many - start_up) / (some - start_up):.1f}"


def mixed_lengths(flags: argparse.Namespace, corpus: Corpus) -> Rows:
    ratios = []
    with _fresh_process(flags.model) as (run, _):
        for _number in range(shared.WARM_UPS + flags.rounds):
            lengths = [900, *WORKLOADS["ragged"].lengths[:31]]
            seconds = [
                run(Job([corpus.take(length) for length in part], 64, top_k=40, seed=flags.seed)).seconds
                for part in (lengths, lengths[:1], lengths[1:])
            ]
            ratios.append(seconds[0] / sum(seconds[1:]))
    yield "a 900-token prompt among 31 short ones, over the two apart", spread(ratios[shared.WARM_UPS :], ".2f")


def ragged_memory(flags: argparse.Namespace, corpus: Corpus) -> Rows:
    with _fresh_process(flags.model) as (run, _):
        turns = [run(WORKLOADS["ragged"].job(corpus, flags.seed)) for _ in range(flags.rounds)]
    yield "peak memory on ragged", _gigabytes(turns[-1].peak_bytes)


def random_shapes(flags: argparse.Namespace, corpus: Corpus) -> Rows:
    chance, ids = random.Random(flags.seed), corpus.take(1024)
    with _fresh_process(flags.model) as (run, worker):
        for call in range(1, flags.calls + 1):
            # Log-uniform sizes reach every shape, and keep the mean call short.
            count = round(32 ** chance.random())
            lengths = [round(min(1000, 2048 / count) ** chance.random()) for _ in range(count)]
            rows = [ids[chance.randint(0, len(ids) - length) :][:length] for length in lengths]
            turn = run(Job(rows, chance.randint(1, 12), chance.choice([0, 1, 40]), chance.choice([1, 0.9]), call))
            if call % max(1, flags.calls // 4) == 0:
                memory = f"{_gigabytes(worker.resident_bytes())}, peak {_gigabytes(turn.peak_bytes)}"
                yield f"memory after {call} calls of random shapes", memory


def _one_stream(flags: argparse.Namespace, corpus: Corpus, model: str, new_tokens: int) -> Run:
    return run_generate(model, new_tokens, "--", load_encoder(flags.model).decode(corpus.take(32)))


def start_up(flags: argparse.Namespace, corpus: Corpus) -> Rows:
    imports, firsts = [], []
    for _ in range(1 + flags.rounds):  # The first fills the disk cache.
        # It prints so that both are timed to a first byte, and neither pays for its exit.
        imports.append(run_python("-c", "import tensorflow; print(flush=True)").first_output_seconds)
        firsts.append(_one_stream(flags, corpus, flags.model, 128).first_output_seconds)
    yield "import tensorflow", f"{spread(imports[1:], '.2f')} s"
    yield "first token of gpt2-tf generate", f"{spread(firsts[1:], '.2f')} s"
    yield "first token over import", spread([a / b for a, b in zip(firsts[1:], imports[1:], strict=True)], ".2f")


def stream_memory(flags: argparse.Namespace, corpus: Corpus) -> Rows:
    for model in [flags.model, *flags.also]:
        run = _one_stream(flags, corpus, model, STREAM_TOKENS)
        yield f"peak memory of one {STREAM_TOKENS:,}-token stream, {model}", _gigabytes(run[-1])


CHECKS = {
    check.__name__.replace("_", "-"): check
    for check in (many_prompts, mixed_lengths, ragged_memory, random_shapes, start_up, stream_memory)
}


def main() -> None:
    parser = shared.parser_with_text(__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--rounds", type=shared.count, default=3)
    parser.add_argument("--calls", type=shared.count, default=200, help="for random-shapes; default: %(default)s")
    parser.add_argument("--also", nargs="+", default=[], metavar="SIZE", help="more sizes for stream-memory")
    flags = parser.parse_args()
    corpus = shared.corpus(flags)
    print(table(f"GPT-2 {flags.model} in float32, text {flags.text.name}", ["", "measured"], []), end="", flush=True)
    for name in flags.checks:
        for what, value in CHECKS[name](flags, corpus):
            print(f"| {what} | {value} |", flush=True)


if __name__ == "__main__":
    main()
