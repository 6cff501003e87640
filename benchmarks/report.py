"""The comparison's results as Markdown."""

import statistics
from collections.abc import Iterator

from benchmarks import agreement, limits
from benchmarks.contestants import BASELINE, CONTESTANTS
from benchmarks.markdown import spread, table
from benchmarks.race import Record
from benchmarks.workloads import WORKLOADS
from gpt2_tf.hparams import HParams


class Report:
    def __init__(self, records: dict[str, Record], workloads: list[str], hparams: HParams) -> None:
        self._failures = {name: record.failure for name, record in records.items() if record.failure}
        self._records = {name: record for name, record in records.items() if record.turns}
        self._ours = [name for name in self._records if CONTESTANTS[name].is_ours]
        self._workloads, self._hparams = workloads, hparams

    def sections(self) -> Iterator[str]:
        header = ["", *self._workloads]
        for title, names, cell in (
            ("Tokens a second", self._records, self._speed),
            ("Ratio to the fastest peer of the same precision class", self._ours, self._to_fastest),
            ("Ratio to transformers in float32", self._ours, self._to_baseline),
            ("Share of the memory-read limit / of the matmul limit", self._ours, self._shares),
            (
                "Agreement: greedy ids before the first difference, mean log-probability error",
                self._records,
                self._near,
            ),
        ):
            rows = [[name, *(cell(name, w) if self._rates(name, w) else "" for w in self._workloads)] for name in names]
            if any(any(row[1:]) for row in rows):
                yield table(title, header, rows)
        yield self._latencies()
        yield self._limits()
        if self._failures:
            yield "### Missing\n\n" + "".join(f"- {name}: `{cause}`\n" for name, cause in self._failures.items())

    def _rates(self, name: str, workload: str) -> list[float]:
        turns = self._records[name].turns.get(workload, []) if name in self._records else []
        return [turn.tokens_a_second for turn in turns]

    def _speed(self, name: str, workload: str) -> str:
        return spread(self._rates(name, workload), ",.0f")

    def _ratio(self, name: str, other: str, workload: str) -> str:
        pairs = zip(self._rates(name, workload), self._rates(other, workload), strict=False)
        return spread([ours / theirs for ours, theirs in pairs], ".2f")

    def _to_fastest(self, name: str, workload: str) -> str:
        peers = [
            peer
            for peer in self._records
            if peer not in self._ours
            and CONTESTANTS[peer].precision_class == CONTESTANTS[name].precision_class
            and self._rates(peer, workload)
        ]
        if not peers:
            return ""
        fastest = max(peers, key=lambda peer: statistics.median(self._rates(peer, workload)))
        return f"{self._ratio(name, fastest, workload)} {fastest}"

    def _to_baseline(self, name: str, workload: str) -> str:
        return self._ratio(name, BASELINE, workload)

    def _shares(self, name: str, workload: str) -> str:
        work, precision, record = WORKLOADS[workload], CONTESTANTS[name].precision, self._records[name]
        tokens = sum(work.new_tokens or length - 1 for length in work.lengths)
        rounds = [
            (rate / tokens, limit) for rate, limit in zip(self._rates(name, workload), record.limits, strict=False)
        ]
        read = statistics.median(calls / limit.bytes_a_second for calls, limit in rounds)
        matmul = statistics.median(calls / limit.operations_a_second[precision] for calls, limit in rounds)
        read *= limits.bytes_needed(work, self._hparams, precision)
        matmul *= limits.operations_needed(work, self._hparams)
        return f"{read:.0%} / {matmul:.0%}"

    def _near(self, name: str, workload: str) -> str:
        work = WORKLOADS[workload]
        if work.samples:
            return ""
        reference = next(other for other in self._records if self._rates(other, workload))
        if name == reference:
            return "reference"
        exact = CONTESTANTS[name].precision == CONTESTANTS[reference].precision == "float32"
        turns, expected = (self._records[who].turns[workload] for who in (name, reference))
        compare = agreement.of_ids if work.new_tokens else agreement.of_logprobs
        summary, is_near = compare(turns, expected, "float32" if exact else "reduced")
        return summary if is_near else f"**{summary}, differs**"

    def _latencies(self) -> str:
        header = ["", "first token when warm, ms", "start to first token, s", "warm-up, s", "peak memory, GB"]
        rows = [
            [
                name,
                spread([1000 * seconds for seconds in record.first_token_seconds], ".0f"),
                f"{record.start_up_seconds:.1f}",
                f"{record.warm_up_seconds:.0f}",
                f"{record.peak_bytes / 1e9:.2f}",
            ]
            for name, record in self._records.items()
        ]
        return table("Latency and memory", header, rows)

    def _limits(self) -> str:
        by_class = {CONTESTANTS[name].precision_class: record.limits for name, record in self._records.items()}
        rows = [
            [
                f"{precision_class} rounds",
                spread([limit.bytes_a_second / 1e9 for limit in measured], ".0f"),
                *(
                    spread([limit.operations_a_second[precision] / 1e9 for limit in measured], ",.0f")
                    for precision in limits.WEIGHT_BYTES
                ),
            ]
            for precision_class, measured in by_class.items()
        ]
        return table("Limits", ["", "memory reads, GB/s", *(f"{p} matmul, GFLOP/s" for p in limits.WEIGHT_BYTES)], rows)
