"""Time gpt2-tf beside other ways of running GPT-2, in turns and on the same text. Prints Markdown."""

import argparse
import fnmatch
import importlib.metadata
import os
import platform
import re
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import flags as shared
from benchmarks.contestants import CONTESTANTS
from benchmarks.contestants.base import Setup
from benchmarks.prepare import NO_TELEMETRY, PEER_MODELS
from benchmarks.race import Race, Record, Round
from benchmarks.report import Report
from benchmarks.workloads import MAIN, WIDTH, WORKLOADS
from gpt2_tf.checkpoint.official import SIZES

PACKAGES = ("tensorflow", "openvino-genai", "ctranslate2", "llama_cpp_python", "transformers", "torch")
WORKLOAD_GROUPS = {"main": list(MAIN), "width": list(WIDTH)}


def _flags() -> argparse.Namespace:
    parser = shared.parser_with_text(__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=[*WORKLOAD_GROUPS, *WORKLOADS], default=["main"], help="default: main")
    add("--contestants", nargs="+", metavar="NAME", help=f"names or quoted patterns, of: {', '.join(CONTESTANTS)}")
    add("--rounds", type=shared.count, default=3)
    add("--warm-ups", type=shared.count, default=shared.WARM_UPS, help="untimed rounds before those")
    add("--streams", type=shared.count, default=1, help="prompts a round for workloads that take one at a time")
    add("--keep-slow", action="store_true", help="run even the far slower peers in every round")
    add("--memory", type=float, default=18, metavar="GB", help="for all that are alive together; default: 18")
    add("--peer-models", type=Path, default=PEER_MODELS, help="default: %(default)s")
    add("--exports", type=Path, help="keep the exports in this folder and reuse them; default: export afresh")
    flags = parser.parse_args()
    flags.workloads = [name for given in flags.workloads for name in WORKLOAD_GROUPS.get(given, [given])]
    flags.workloads = list(dict.fromkeys(flags.workloads))
    patterns = flags.contestants or [name for name, contestant in CONTESTANTS.items() if contestant.by_default]
    for pattern in patterns:
        if not fnmatch.filter(CONTESTANTS, pattern):
            parser.error(f"no contestant matches {pattern}; choose from {', '.join(CONTESTANTS)}")
    flags.contestants = [name for name in CONTESTANTS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    return flags


def _heading(flags: argparse.Namespace, threads: int, seconds: float) -> str:
    versions = [
        f"{name} {found.version}"
        for name in PACKAGES
        for found in list(importlib.metadata.distributions(name=name))[:1]
    ]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"## GPT-2 {flags.model}, {threads} cores of {processor[1] if processor else platform.machine()}\n\n"
        f"Text {flags.text.name}, seed {flags.seed}, {flags.rounds} rounds, {seconds / 60:.1f} minutes in all. "
        f"Figures are medians (lowest-highest).\n{', '.join(versions)}.\n"
    )


def main() -> None:
    flags, start = _flags(), time.perf_counter()
    os.environ.update(NO_TELEMETRY)
    threads = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or 1)
    corpus = shared.corpus(flags)
    rounds = [
        Round.drawn(corpus, flags.workloads, flags.streams, flags.seed + number)
        for number in range(flags.rounds + flags.warm_ups)
    ]
    records: dict[str, Record] = {}
    with tempfile.TemporaryDirectory() as scratch:
        # One class at a time, since all the contestants together would not fit in memory.
        for precision_class in ("float32", "reduced"):
            setups = {}
            for name in flags.contestants:
                if (contestant := CONTESTANTS[name]).precision_class == precision_class:
                    root = (flags.exports or Path(scratch)) if contestant.is_ours else flags.peer_models
                    setups[name] = Setup(
                        flags.model, contestant.precision, contestant.variant, root / flags.model, threads
                    )
            if setups:
                race = Race(setups, flags.memory * 1e9, drop_slow=not flags.keep_slow)
                race.run(rounds[flags.rounds :], rounds[: flags.rounds], threads)
                records |= race.records
    report = Report(records, flags.workloads, SIZES[flags.model].hparams)
    print(_heading(flags, threads, time.perf_counter() - start), *report.sections(), sep="\n")


if __name__ == "__main__":
    main()
